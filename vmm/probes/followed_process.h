// The command of a Linux guest, followed from outside by its ways in and out of ring 3. It needs no
// knowledge of the kernel's structures: a process is its page tables, and a thread its kernel
// stack.
//
// It is no part of the machine's state, so whoever restores the machine restores this too.
#pragma once

#include "vmm/machine/machine.h"

struct followed_thread {
    uint64_t number; // 1 for the first, then in the order in which they first ran
    uint64_t kernel_stack;
    struct cpu cpu; // as it last left ring 3
};

struct followed_process {
    struct followed_facts {
        uint64_t programs; // that it has executed; 0 until the command starts
        uint64_t cr3;
        uint64_t stack_slot; // where the kernel keeps the present thread's stack
        // The kernel's random bytes on its stack, as they last were, tell it from a later process.
        uint64_t mark_address, mark;
        uint64_t threads_seen, threads_awaited;
        uint64_t running; // the thread that is in ring 3, or 0
        uint64_t latest;  // the last that was
    } facts;
    struct {
        struct followed_thread *items;
        size_t count, capacity;
    } threads;
};

// Some thread has just entered ring 3. Returns whether the command has begun a program there.
bool followed_enter(struct followed_process *followed, struct machine *machine,
                    const struct cpu *registers);

// Some thread is leaving ring 3.
void followed_leave(struct followed_process *followed, struct machine *machine,
                    const struct cpu *registers, bool is_syscall);

// If the command's memory is mapped, the thread that is to answer for its use; otherwise 0.
uint64_t followed_responsible_thread(const struct followed_process *followed,
                                     struct machine *machine);

struct followed_thread *followed_find_thread(const struct followed_process *followed,
                                             uint64_t number);
