// A real machine takes some values from the outside world: the time, random numbers, the moment of
// an interrupt. In DejaVM each such value comes from a source_ function here, which normally
// computes it from the machine's state.
//
// For study, `--leak` opens a leak, and its source then takes the value from the host, so that runs
// differ. journal/leak_kinds.h numbers the leaks, and docs/leaks.md describes them. The leaks that
// are not a single value are in simulated_cpu.h and snapshot_bugs.h.
#pragma once

#include "vmm/cpu/model.h"
#include "vmm/journal/leak_kinds.h"
#include "vmm/machine/clock.h"

struct machine;

bool leak_is_open(const struct machine *machine, enum leak leak);

// Passes a value from the host through the journal, so that a recording can repeat it. Returns the
// value that the guest is to get, which during a replay is the recorded one.
uint64_t leak_let_in(struct machine *machine, enum leak leak, uint64_t value);

uint64_t host_entropy(void);

uint64_t source_tsc(struct machine *machine);
uint64_t source_rdrand(struct machine *machine);
struct cpuid_answer source_cpuid(struct machine *machine, uint32_t leaf, uint32_t subleaf);
uint64_t source_processor(struct machine *machine);
uint64_t source_clock(struct machine *machine, enum clock_kind kind);
uint64_t source_file_time_ns(struct machine *machine);
void source_random_bytes(struct machine *machine, void *bytes, size_t size);

// Returns a random number below `limit`, for the scheduler of a program's threads.
uint64_t source_scheduler_choice(struct machine *machine, uint64_t limit);

// These return how late a timer's interrupt comes, and how late a disk answers.
uint64_t source_interrupt_delay_ns(struct machine *machine);
uint64_t source_disk_delay_ns(struct machine *machine);
