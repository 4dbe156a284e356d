// Reads the tasks of a Linux guest from outside. A task is what Linux calls a thread, and is named
// here by its address. The guest's memory may hold anything, so whatever cannot be read counts as
// 0, and every walk is bounded.
#pragma once

#include "vmm/calls/calls.h"
#include "vmm/kernel/layout.h"

// A kernel whose layout is known.
struct kernel {
    struct machine *machine;
    const struct kernel_layout *layout;
};

// Linux's Documentation/arch/x86/x86_64/mm.rst says that all of RAM is mapped here. The address is
// fixed, because the VMM loads the kernel without KASLR.
#define DIRECT_MAP UINT64_C(0xffff888000000000)

// As guest_word(), but quicker for the kernel's objects, which need no walk of the page tables.
static inline uint64_t kernel_load(struct kernel kernel, uint64_t address) {
    uint64_t word;
    return physical_read(kernel.machine, address - DIRECT_MAP, &word, sizeof word)
               ? word
               : guest_word(kernel.machine, address);
}

static inline uint64_t kernel_place(struct kernel kernel, uint64_t object,
                                    enum kernel_member member) {
    return object + kernel.layout->offsets[member];
}

static inline uint64_t kernel_word(struct kernel kernel, uint64_t object,
                                   enum kernel_member member) {
    return object ? kernel_load(kernel, kernel_place(kernel, object, member)) : 0;
}

// For a member of 32 bits.
static inline uint32_t kernel_number(struct kernel kernel, uint64_t object,
                                     enum kernel_member member) {
    return (uint32_t)kernel_word(kernel, object, member);
}

static inline uint64_t task_running(struct kernel kernel) {
    return kernel_load(kernel, kernel.layout->task_slot);
}

// Whether a task runs a program of the user's, and so is neither init, a copy of init, nor one of
// the kernel's own threads.
bool task_is_users(struct kernel kernel, uint64_t task);

void task_name(struct kernel kernel, uint64_t task, char name[NAME_BYTES]);

// Returns the struct file that a descriptor stands for, or 0.
uint64_t task_file(struct kernel kernel, uint64_t task, int descriptor);

// Appends the absolute path that the struct path at this address stands for.
void kernel_path(struct kernel kernel, uint64_t address, struct buffer *path);

enum random_file kernel_random_file(struct kernel kernel, uint64_t file);
