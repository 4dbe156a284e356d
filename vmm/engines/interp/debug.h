// Emulates the hardware breakpoints that a guest's kernel sets in its debug registers: Intel SDM
// volume 3, section 18.2.
#pragma once

#include "vmm/engines/interp/cpu.h"

enum { DR6_SINGLE_STEP = 1 << 14, DR7_ENABLES = 0xff };

// A page with a data breakpoint stays out of the TLB, so that debug_note_access() sees its use.
bool debug_watches_page(const struct interp *cpu, uint64_t address);
void debug_note_access(struct interp *cpu, uint64_t address, size_t size, bool writes);

// The DR6 bits of the instruction breakpoints at RIP.
uint64_t debug_breakpoints_here(const struct interp *cpu);
