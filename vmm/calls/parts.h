// What the files of this folder offer to calls.c.
#pragma once

#include "vmm/calls/calls.h"

// faults.c: applies the first `fail` or `short` fault that waits for this call, if there is one.
enum call_verdict call_faults_apply(struct machine *machine, const struct caller *caller,
                                    struct cpu *cpu, struct passage *passage);

// Each of the others is given the registers after a call that has succeeded.
typedef void call_varier(struct machine *machine, const struct caller *caller, struct cpu *cpu,
                         const struct passage *passage);

call_varier vary_random_bytes;           // random.c
call_varier vary_listing;                // listings.c
call_varier vary_clock, vary_file_times; // times.c

// times.c: a process computes a deadline from the clock as it was shown, so this moves the deadline
// of a call to the clock that the guest really has.
void translate_deadline(struct machine *machine, const struct cpu *cpu, struct passage *passage);
