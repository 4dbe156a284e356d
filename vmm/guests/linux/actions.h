// What the faults and controls of journal/actions.h do to a Linux guest, beyond what
// machine/actions.c does to every guest.
#pragma once

#include "vmm/machine/machine.h"

// These are `apply_fault` and `apply_control` of struct guest_kind.
void linux_apply_fault(struct machine *machine, const struct fault *fault);
bool linux_apply_control(struct machine *machine, enum control control, uint64_t value);
