// Translates a linear address to a page of memory and its rights. For a kernel that means walking
// the page tables, and for a program looking at its regions.
#pragma once

#include "vmm/engines/interp/cpu.h"

struct translation {
    uint64_t page;
    // Those that need no further walk. RIGHT_WRITE comes once the dirty bit is set.
    unsigned rights;
};

// Sets the accessed and dirty bits, or raises the fault.
struct translation paging_translate(struct interp *cpu, uint64_t address, unsigned right,
                                    bool is_user);

// Translates for the present privilege level, with no side effects. The result has no rights where
// paging_translate() would fault, set a bit, or remove a mapping from the TLB.
struct translation paging_translate_quietly(struct interp *cpu, uint64_t address);

// Lists the tables that lead to an address, from the top, and returns how many they are.
enum { PAGING_LEVELS = 4 };
size_t paging_tables(struct interp *cpu, uint64_t address,
                     struct page_frame *tables[PAGING_LEVELS]);

// A walk that sets no bit, asks for no right and raises no fault.
bool paging_peek(struct interp *cpu, uint64_t address, uint64_t *physical);

// Whether a physical page is memory, and not the board's. All of a program's pages are.
bool is_ram(const struct interp *cpu, uint64_t page);
