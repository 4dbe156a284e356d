// Every value that a real machine would take from the outside world comes from here. Each is a
// function of the machine's state unless its leak has been opened, for study. docs/leaks.md lists
// the leaks, and quirks.h and lapses.h have those that are not a value.
#pragma once

#include "vmm/cpu/model.h"
#include "vmm/journal/leak_kinds.h"
#include "vmm/machine/clock.h"

struct machine;

bool leak_is_open(const struct machine *machine, enum leak leak);

// What comes from the host goes through the journal, so that a recording can repeat it. Returns the
// value that the guest is to get.
uint64_t leak_let_in(struct machine *machine, enum leak leak, uint64_t value);

uint64_t host_entropy(void);

uint64_t source_tsc(struct machine *machine);
uint64_t source_rdrand(struct machine *machine);
struct cpuid_answer source_cpuid(struct machine *machine, uint32_t leaf, uint32_t subleaf);
uint64_t source_processor(struct machine *machine);
uint64_t source_clock(struct machine *machine, enum clock_kind kind);
uint64_t source_file_time_ns(struct machine *machine);
void source_random_bytes(struct machine *machine, void *bytes, size_t size);

// The scheduler's choice of a number below `limit`.
uint64_t source_scheduler_choice(struct machine *machine, uint64_t limit);

// How late a timer's interrupt comes, and a disk's answer.
uint64_t source_interrupt_delay_ns(struct machine *machine);
uint64_t source_disk_delay_ns(struct machine *machine);
