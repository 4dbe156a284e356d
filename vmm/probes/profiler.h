// An exact profile. It sees every instruction of the user's processes, and charges each to its
// function and to the calls that led there. It learns of those from the stack pointer: a step that
// pushes the address of the next instruction is a call, and a call is over when the stack pointer
// has risen above that address.
#pragma once

#include "vmm/machine/machine.h"
#include "vmm/memory/index.h"

// A table that numbers pairs of numbers from 1, in the order in which it first sees them.
struct pairs {
    struct pair {
        uint64_t first, second;
        uint64_t values[3]; // For the table's user.
    } * items;
    size_t count, capacity;
    struct index index;
};

// Says what code lies at an address. The embedder numbers the functions.
struct function_range {
    uint64_t function, start, end;
};

enum { KERNEL_FUNCTION = 1 };

struct profiler {
    // The call tree. A node is the pair of its parent, or 0, and its function. Its first value is
    // how many instructions were executed in it.
    struct pairs nodes;

    // The embedder answers for the process that is running. The function at address 0 stands for
    // the process itself, and is the root of its calls.
    struct function_range (*find_function)(void *context, uint64_t address);
    void *context;

    struct pairs ranges, threads;
    struct {
        struct profiled_thread *items;
        size_t count, capacity;
    } stacks;
    uint64_t node, since; // The instructions from this count on are to be charged to this node.
};

// A thread of the user's is about to make a step. `program` names the program that it runs in the
// process that it runs in.
void profiler_see_step(struct profiler *profiler, struct machine *machine, uint64_t thread,
                       uint64_t program, const struct cpu *cpu);

// The steps from the present one on are the kernel's, or init's.
void profiler_see_kernel(struct profiler *profiler, struct machine *machine);

void profiler_free(struct profiler *profiler);
