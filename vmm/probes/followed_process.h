// Follows the main command of a Linux guest from outside, so that a debugger can show it as an
// ordinary process with threads. It watches the CPU enter and leave ring 3, and needs no knowledge
// of the kernel's data structures: a process is recognised by its page tables, and a thread by its
// kernel stack.
//
// This is no part of the machine's state, so whoever restores the machine must restore it too.
#pragma once

#include "vmm/machine/machine.h"

struct followed_thread {
    uint64_t number; // 1 for the first, then in the order in which they first ran
    uint64_t kernel_stack;
    struct cpu cpu; // Its registers when it last left ring 3.
};

struct followed_process {
    struct followed_facts {
        uint64_t programs; // How many programs it has executed. It is 0 until the command starts.
        uint64_t cr3;
        uint64_t stack_slot; // Where the kernel keeps the address of the current thread's stack.
        // Linux puts random bytes on the stack of each new program. Their address and their last
        // value tell this process from a later one that reuses its page tables.
        uint64_t mark_address, mark;
        uint64_t threads_seen, threads_awaited;
        uint64_t running; // The thread that is in ring 3 now, or 0.
        uint64_t latest;  // The last thread that was in ring 3.
    } facts;
    struct {
        struct followed_thread *items;
        size_t count, capacity;
    } threads;
};

// Call this when any thread has entered ring 3. Returns whether that was the command starting a new
// program.
bool followed_enter(struct followed_process *followed, struct machine *machine,
                    const struct cpu *registers);

// Call this when any thread is leaving ring 3.
void followed_leave(struct followed_process *followed, struct machine *machine,
                    const struct cpu *registers, bool is_syscall);

// Returns the thread to which an access to the command's memory is attributed, even if the kernel
// makes it. Returns 0 if the command's memory is not mapped.
uint64_t followed_responsible_thread(const struct followed_process *followed,
                                     struct machine *machine);

struct followed_thread *followed_find_thread(const struct followed_process *followed,
                                             uint64_t number);
