// Passes the system calls of a Linux guest's processes through calls/calls.h, and applies the
// sources `aslr` and `pid`. All of this needs the kernel's layout, and does nothing without it.
#pragma once

#include "vmm/devices/pc.h"

extern const struct caller linux_caller;

// The board's functions of the same names; see engines/board.h.
enum call_start linux_begin_call(struct machine *machine);
bool linux_enter_process(struct machine *machine);

// Draws the seed for the kernel's own generator, which decides where programs lie in memory.
void linux_kernel_seed(struct machine *machine, uint8_t seed[INIT_SEED_BYTES]);

// As renew_source() in struct guest_kind.
void linux_renew_source(struct machine *machine, enum source source);
