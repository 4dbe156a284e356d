// These functions change a program's address space. They keep its list of regions, its memory and
// its engine in agreement, and enforce the memory limit.
#pragma once

#include "vmm/guests/program/process.h"

// Returns whether the limits allow [start, end) to be given these flags.
bool mappings_have_room(const struct process *process, uint64_t start, uint64_t end,
                        uint64_t flags);

// Does the same, and warns the user if it is the memory limit that forbids it.
bool mappings_allow(struct machine *machine, uint64_t start, uint64_t end, uint64_t flags);

// Sets the flags of a range, and keeps its content.
void mappings_protect(struct machine *machine, uint64_t start, uint64_t end, uint64_t flags);

// Sets the flags of a range, and zeroes its content. Flags of 0 unmap it.
void mappings_replace(struct machine *machine, uint64_t start, uint64_t end, uint64_t flags);

// The bytes that count against the memory limit.
uint64_t mappings_charged(const struct regions *regions);

// Whether what is mapped now is within the limits.
bool mappings_fit(const struct process *process);
