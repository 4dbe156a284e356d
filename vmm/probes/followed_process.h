// Follows one process of a Linux guest from outside, so that a debugger can show it as an ordinary
// process with threads. It watches the CPU enter and leave ring 3. While it follows no process, it
// takes the next one that starts.
//
// If the kernel's layout is known, the running task tells which process and thread have the CPU.
// Otherwise that must be guessed: a process is recognised by its page tables, and a thread by its
// kernel stack. Then there are no pids, and a process is found only when it starts a program.
//
// This is no part of the machine's state, so whoever restores the machine must restore it too.
#pragma once

#include "vmm/machine/machine.h"

struct followed_thread {
    uint64_t number; // 1 for the first, then in the order in which they first ran
    uint64_t key;    // Its id in Linux, or without a layout the top of its kernel stack.
    struct cpu cpu;  // Its registers when it last left ring 3.
};

struct followed_process {
    bool ignores_layout; // Lets the tests try the guessing on any kernel.
    struct followed_facts {
        uint64_t programs; // How many programs it has run. It is 0 while no process is followed.
        uint64_t cr3;      // It is 0 once the process is known to be gone.
        uint64_t threads_seen;
        uint64_t threads_awaited; // How many have been asked for, and have not run yet.
        uint64_t running;         // The thread that is in ring 3 now, or 0.
        uint64_t latest;          // The last thread that was in ring 3.
        uint64_t left_at;         // The count of instructions at which that thread left it.
        uint64_t is_fork;         // Whether it still runs the program of the process that made it.
        uint64_t has_exited, status;

        // These are 0 without a layout.
        uint64_t pid, leader, executions;

        // These serve the guessing.
        uint64_t stack_slot; // Where the kernel keeps the address of the current thread's stack.
        // Linux puts random bytes on the stack of each new program. Their address and their last
        // value tell this process from a later one that reuses its page tables.
        uint64_t mark_address, mark;
    } facts;
    struct {
        struct followed_thread *items;
        size_t count, capacity;
    } threads;
};

// Call this when any thread has entered ring 3. Returns whether that begins the followed process,
// or a new program in it.
bool followed_enter(struct followed_process *followed, struct machine *machine,
                    const struct cpu *registers);

// Call this when any thread is leaving ring 3.
void followed_leave(struct followed_process *followed, struct machine *machine,
                    const struct cpu *registers, bool is_syscall);

// Returns the thread to which an access to the process's memory is attributed, even if the kernel
// makes it. Returns 0 if that memory is not mapped.
uint64_t followed_responsible_thread(const struct followed_process *followed,
                                     struct machine *machine);

struct followed_thread *followed_find_thread(const struct followed_process *followed,
                                             uint64_t number);

// Whether the system call that these registers ask for makes a process, and not a thread.
bool followed_call_forks(struct machine *machine, const struct cpu *registers);
