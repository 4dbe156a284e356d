// The loader cannot always tell whether bytes that look like a leaking instruction are code or data
// (sites.h). Such a place is a possible trap site. It must not be changed if it is data, and must
// not run on KVM if it is code. This file decides each one at run time.
#pragma once

#include "vmm/machine/access.h"

// Returns whether this page has an undecided site, and so must not be executable.
bool trap_sites_guard_page(struct machine *machine, uint64_t page);

// Guards the pages again after a restore, which may have undone traps that were planted.
void trap_sites_remap(struct machine *machine);

// Called when a leaking instruction is executed. If it is at a possible site, that proves the site
// to be code, and a trap is planted there.
void trap_sites_confirm(struct machine *machine, const struct decoded *decoded);

// Runs the current thread, as the engine's run() does. If a possible site is about to be executed,
// the exit is the invalid-opcode exception that a trap there would have caused.
bool trap_sites_execute(struct machine *machine, uint64_t limit, struct engine_exit *exit,
                        struct error *error);
