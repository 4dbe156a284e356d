// What a linear address means: by the page tables for a kernel, by the regions for a program.
#pragma once

#include "vmm/engines/interp/cpu.h"

struct translation {
    uint64_t page;
    unsigned rights; // that need no further walk: RIGHT_WRITE only once the page is marked dirty
};

// Sets the accessed and dirty bits, or raises the fault.
struct translation paging_translate(struct interp *cpu, uint64_t address, unsigned right,
                                    bool is_user);

// For the present privilege. It has no rights where paging_translate() would fault, set a bit or
// take a mapping from the TLB.
struct translation paging_translate_quietly(struct interp *cpu, uint64_t address);

// A walk that sets no bit, asks for no right and raises no fault.
bool paging_peek(struct interp *cpu, uint64_t address, uint64_t *physical);

// Whether a physical page is memory, and not the board's. All of a program's pages are.
bool is_ram(const struct interp *cpu, uint64_t page);
