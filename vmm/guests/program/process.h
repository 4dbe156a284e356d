// The state of a program guest: what a kernel would keep for one process.
#pragma once

#include "vmm/cpu/registers.h"
#include "vmm/machine/machine.h"
#include "vmm/memory/regions.h"

enum {
    MAX_THREADS = 1024,
    MAX_DESCRIPTORS = 1024,
    SIGNALS = 64,
    PROCESS_ID = 1000,
    USER_ID = 1000,
    FIRST_UMASK = 022
};

enum thread_status { THREAD_READY, THREAD_SLEEPING, THREAD_WAITING, THREAD_ENDED };

struct wait {
    uint64_t clock_kind, deadline_ns; // as that clock reads; UINT64_MAX for none
    uint64_t futex, bitset;
    uint64_t ticket; // waiters on a futex wake in the order of these
};

struct thread {
    uint64_t number; // 1 for the first, then in order of creation
    uint64_t status;
    struct wait wait;
    uint64_t paused_until_ns;
    uint64_t rank;          // under priorities the lowest runs; 0 until it is drawn
    uint64_t clear_on_exit; // the address from set_tid_address
    uint64_t blocked_signals, pending_signals;
    uint64_t robust_list;     // the address from set_robust_list
    uint64_t signal_stack[3]; // from sigaltstack: address, flags and size; all 0 for none
    char name[16];
    struct cpu cpu;
};

// Descriptors made by dup() have the same `opening`, and move together.
struct descriptor {
    uint64_t opening; // 0 when closed
    uint64_t node, offset, flags, close_on_exec;
};

struct signal_action {
    uint64_t handler, flags, restorer, mask;
};

struct process {
    uint64_t memory_limit, break_start, break_end;
    uint64_t directory, openings, tickets, threads_created, umask;
    uint64_t current;        // the index of the thread that runs, or ran last
    uint64_t is_chosen;      // whether the scheduler has picked `current` for the next stretch
    uint64_t slice_end_ns;   // when it is preempted
    uint64_t fixed_slice_ns; // 0 if the seed draws each
    uint64_t demotion_ns;    // under priorities, how often the thread that runs is put last; or 0
    struct signal_action signal_actions[SIGNALS];
    uint64_t descriptor_count, thread_count;
    struct descriptor descriptors[MAX_DESCRIPTORS];
    struct thread threads[MAX_THREADS];
    struct regions regions;
};

extern const struct field process_fields[];

// These are only for the state of a program guest.
static inline struct process *state_process(const struct state *state) {
    return (struct process *)state->guest;
}

static inline struct process *machine_process(const struct machine *machine) {
    return state_process(&machine->state);
}

static inline struct thread *current_thread(struct process *process) {
    return &process->threads[process->current];
}

// Whether it sleeps or waits on a futex, so that its `wait` is in force.
static inline bool thread_is_blocked(const struct thread *thread) {
    return thread->status == THREAD_SLEEPING || thread->status == THREAD_WAITING;
}

static inline int64_t thread_id(const struct thread *thread) {
    return PROCESS_ID + (int64_t)thread->number - 1;
}
