// Mistakes in taking and restoring snapshots, which `--leak` can bring back. Nothing of the host
// gets in, so runs that restore at the same places agree: they differ from a run that does not.
#pragma once

#include "vmm/machine/machine.h"

// Spoils the state that has just been restored over one whose time was `old_now_ns`.
void lapses_after_restore(struct machine *machine, uint64_t old_now_ns);

// Whether a write that the VMM makes now is to miss dirty tracking.
bool lapses_skip_tracking(const struct machine *machine);
