// What the controls of journal/actions.h do to a Linux guest. It has no faults of its own, only
// those that machine/actions.c applies to every guest.
#pragma once

#include "vmm/machine/machine.h"

// This is `apply_control` of struct guest_kind.
bool linux_apply_control(struct machine *machine, enum control control, uint64_t value);
