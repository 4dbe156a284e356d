// The system calls that a program guest gets: a small fixed set, in syscalls/.
#pragma once

#include "vmm/access.h"

// Serves the call at which the current thread stands.
void syscall_serve(struct machine *machine);

// Linux's name for any call, served or not; or NULL.
const char *syscall_name(uint64_t number);

enum { SYSCALL_NUMBERS = 512 };
