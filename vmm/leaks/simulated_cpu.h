// The x86 architecture leaves some results undefined, and different processors give different ones.
// Showing such a leak for real would take several kinds of hardware, so it is simulated: each
// DejaVM process pretends to be a host with its own make of CPU, which makes its own choices. This
// also simulates some side effects of VMMs that rely on performance counters.
#pragma once

#include "vmm/cpu/decode.h"
#include "vmm/machine/machine.h"

// Returns whether an open leak concerns instructions that do not cause an exit. The guest must then
// be run one instruction at a time, with a call to simulated_cpu_apply() after each.
bool simulated_cpu_needs_steps(const struct machine *machine);

// Changes the result of the instruction that has just run, as the open leaks ask. `old_rcx` is the
// value of RCX before it. Returns whether the clock was moved.
bool simulated_cpu_apply(struct machine *machine, struct cpu *cpu, const struct decoded *decoded,
                         uint64_t old_rcx);

// Changes the bytes that FXSAVE is about to store, or with `is_fxsave` false, FNSTENV or FNSAVE.
void simulated_cpu_mark_saved_fpu(struct machine *machine, uint8_t *image, bool is_fxsave);
