// Leaks that would need other hardware, simulated. Each process stands for a host with a processor
// of its own, which makes its own choices where the architecture leaves one.
#pragma once

#include "vmm/machine/machine.h"

// Whether a leak is open that concerns instructions which are no exits.
bool quirks_need_steps(const struct machine *machine);

// As suspects_execute(), but one instruction at a time, so that every engine has the same quirks.
bool quirks_execute(struct machine *machine, uint64_t limit, struct engine_exit *exit,
                    struct error *error);

// Changes what FXSAVE, or else FNSTENV or FNSAVE, is about to store.
void quirks_mark_saved_fpu(struct machine *machine, uint8_t *image, bool is_fxsave);
