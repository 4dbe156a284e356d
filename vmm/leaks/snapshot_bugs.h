// These are mistakes that a VMM can make in taking and restoring snapshots, and that `--leak`
// brings back on purpose. No value of the host gets in. So two runs that restore at the same
// positions agree with each other, but they differ from a run that never restores.
#pragma once

#include "vmm/machine/machine.h"

// Each kind of guest passes the parts of a state that it has just restored to these three. They
// change nothing unless their leak is open.

// Forgets a register. `system` is NULL for a thread of a program.
void snapshot_bugs_spoil_cpu(const struct machine *machine, struct cpu *cpu,
                             struct system_cpu *system);

// Sets a running timer to the wrong time. `old_now_ns` is the machine's time before the restore.
void snapshot_bugs_spoil_timer(const struct machine *machine, uint64_t *deadline_ns,
                               uint64_t old_now_ns);

// Loses the disk requests that were to complete at this deadline.
void snapshot_bugs_spoil_request(const struct machine *machine, uint64_t *deadline_ns);

// Returns whether a write that the VMM now makes to a program's memory is to be left out of
// dirty-page tracking, so that snapshots miss it.
bool snapshot_bugs_skip_tracking(const struct machine *machine);
