// The system calls that a program guest gets: a small fixed set, in syscalls/.
#pragma once

#include "vmm/machine/access.h"

// Ends the run of a program that cannot go on as it would in Linux. lua/dejavm/sim/stops.lua knows
// this ending by its first words. Returns false, and does nothing, without PART_EXACT_CALLS.
bool program_needs_kernel(struct machine *machine, const char *reason);

// Serves the call at which the current thread stands.
void syscall_serve(struct machine *machine);

// Linux's name for any call, served or not; or NULL.
const char *syscall_name(uint64_t number);

enum { SYSCALL_NUMBERS = 512 };
