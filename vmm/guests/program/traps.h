// Emulates the leaking instructions (cpu/leaking.h) of a program guest. The software engines stop
// at those by themselves, but KVM cannot be made to on every host.
//
// So the loader plants a trap in each: it replaces the first opcode byte with one that is invalid
// in 64-bit mode. The other bytes stay. So the original can be recovered from the trap with no
// table, even if the guest has copied the code elsewhere.
#pragma once

#include "vmm/cpu/leaking.h"
#include "vmm/machine/access.h"

// Returns whether these three bytes could be the opcode of a leaking instruction. It may say yes
// wrongly, but never no.
bool trap_pattern_matches(const uint8_t *bytes);

// The address of the byte that a trap replaces.
uint64_t trap_opcode_address(const struct decoded *decoded);

// Turns the opcode at `address` into a trap.
void trap_plant(struct machine *machine, uint64_t address);

// Decodes the guest's instruction at `address` as it was before any trap was planted in it.
bool trap_decode(struct machine *machine, uint64_t address, struct decoded *decoded);

// Executes a leaking instruction as the CPU model does, which for some means a crash.
void trap_emulate(struct machine *machine, const struct decoded *decoded);

// Only the kvm engine needs the code to be changed, and it runs only on clock `exits`. On the other
// clocks a program that reads its own code sees what it would see natively.
static inline bool traps_are_planted(const struct machine *machine) {
    return !machine->state.clock.counts_instructions || !machine_has(machine, PART_EXACT_CALLS);
}
