// Tells the user about a program that makes no progress: either one thread spins and keeps the
// others from running, or all threads wait for ever.
#pragma once

#include "vmm/machine/machine.h"

// Takes a sample of the running thread at a host tick, and warns if it keeps others from running.
void stalls_observe(struct machine *machine, const struct cpu *sample);

// Says what each thread waits for.
void stalls_describe_deadlock(struct machine *machine, char *text, size_t size);
