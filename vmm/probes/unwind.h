// Walks a thread's stack, with libdw. It uses the call frame information of the ELF files that the
// process has loaded, and frame pointers where there is none.
#pragma once

#include "vmm/cpu/registers.h"

#include <libelf.h>

enum { MAX_FRAMES = 256 };

struct loaded_object {
    Elf *elf;
    uint64_t bias; // What the process adds to the addresses in the file.
};

struct stack_walk {
    const struct cpu *cpu;
    const struct loaded_object *objects;
    size_t object_count;
    bool (*read_word)(void *context, uint64_t address, uint64_t *word);
    void *context;

    // The result, innermost first. Each frame but the first is given by an address inside the
    // instruction that made the call.
    uint64_t frames[MAX_FRAMES];
    size_t frame_count;
};

void unwind(struct stack_walk *walk);
