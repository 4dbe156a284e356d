// Settles at run time the sites that the loader could not tell from data.
#pragma once

#include "vmm/machine/access.h"

// Whether execution on this page has to be stepped, and so must fault.
bool trap_sites_guard_page(struct machine *machine, uint64_t page);

// After a restore, which may have taken traps back.
void trap_sites_remap(struct machine *machine);

// A leaking instruction is being executed: if it is a suspect, it becomes a trap.
void trap_sites_confirm(struct machine *machine, const struct decoded *decoded);

// Runs the current thread, as the engine's run() does. A suspect that is about to execute is
// reported as the invalid opcode that its trap would be.
bool trap_sites_execute(struct machine *machine, uint64_t limit, struct engine_exit *exit,
                        struct error *error);
