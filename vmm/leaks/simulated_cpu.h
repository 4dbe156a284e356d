// Leaks that would need other hardware, simulated. Each process stands for a host with a processor
// of its own, which makes its own choices where the architecture leaves one.
#pragma once

#include "vmm/cpu/decode.h"
#include "vmm/machine/machine.h"

// Whether a leak is open that concerns instructions which are no exits.
bool simulated_cpu_needs_steps(const struct machine *machine);

// Changes the result of the instruction that has just run. Returns whether it has moved the clock.
bool simulated_cpu_apply(struct machine *machine, struct cpu *cpu, const struct decoded *decoded,
                         uint64_t old_rcx);

// Changes what FXSAVE, or else FNSTENV or FNSAVE, is about to store.
void simulated_cpu_mark_saved_fpu(struct machine *machine, uint8_t *image, bool is_fxsave);
