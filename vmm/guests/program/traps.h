// Instructions that would show the host to the guest, and that KVM cannot be made to trap.
//
// The loader replaces the first opcode byte of each with one that is invalid in 64-bit mode. The
// rest stays, so a trap says what it was with no table, and still works when the guest copies it.
#pragma once

#include "vmm/cpu/leaking.h"
#include "vmm/machine/access.h"

// Whether these three bytes could be the opcode of a leaking instruction. No false negatives.
bool trap_pattern_matches(const uint8_t *bytes);

// The address of the byte that a trap replaces.
uint64_t trap_opcode_address(const struct decoded *decoded);

// Turns the opcode at `address` into a trap.
void trap_plant(struct machine *machine, uint64_t address);

// Decodes the guest's instruction at `address` as the program had it, trap or not.
bool trap_decode(struct machine *machine, uint64_t address, struct decoded *decoded);

// Gives a leaking instruction the model's result, or the model's crash.
void trap_emulate(struct machine *machine, const struct decoded *decoded);

// Only the kvm engine needs the code to be changed, and it runs only on clock `exits`. On the other
// clocks a program that reads its own code sees what it would see natively.
static inline bool traps_are_planted(const struct machine *machine) {
    return !machine->state.clock.counts_instructions || !machine_has(machine, PART_EXACT_CALLS);
}
