// What the faults and controls of journal/actions.h do to a program guest. The faults on system
// calls are not here: syscalls.c applies each when the program makes the call.
#pragma once

#include "vmm/machine/machine.h"

// These are `apply_fault` and `apply_control` of struct guest_kind.
void program_apply_fault(struct machine *machine, const struct fault *fault);
bool program_apply_control(struct machine *machine, enum control control, uint64_t value);
