// Serves the system calls of a program guest. Only a small, fixed set is supported. syscalls.c has
// the table of them, and their handlers are in syscalls/.
#pragma once

#include "vmm/calls/calls.h"

// Ends the run of a program that needs something that only a real kernel has.
// lua/dejavm/sim/stops.lua recognises this ending by its first words. On a machine without
// PART_EXACT_CALLS it does nothing and returns false.
bool program_needs_kernel(struct machine *machine, const char *reason);

// Serves the system call that the current thread is making.
void syscall_serve(struct machine *machine);
