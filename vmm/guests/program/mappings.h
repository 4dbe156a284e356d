// Changes to a program's address space, kept in step with its memory and its engine.
#pragma once

#include "vmm/guests/program/process.h"

// Whether [start, end) may be given these flags.
bool mappings_have_room(const struct process *process, uint64_t start, uint64_t end,
                        uint64_t flags);

// The same, and warns if the memory limit is what forbids it.
bool mappings_allow(struct machine *machine, uint64_t start, uint64_t end, uint64_t flags);

// Keeps the content.
void mappings_protect(struct machine *machine, uint64_t start, uint64_t end, uint64_t flags);

// Zeroes the content; flags of 0 unmap.
void mappings_replace(struct machine *machine, uint64_t start, uint64_t end, uint64_t flags);

// The bytes that count against the memory limit.
uint64_t mappings_charged(const struct regions *regions);

// Whether what is mapped now is within the limits.
bool mappings_fit(const struct process *process);
