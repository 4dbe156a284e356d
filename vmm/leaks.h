// Every value that a real machine would take from the outside world comes from here. Each is a
// function of the machine's state unless its leak has been opened, for study.
#pragma once

#include "vmm/clock.h"
#include "vmm/cpu/model.h"

enum leak {
    LEAK_TSC,
    LEAK_RDRAND,
    LEAK_CPUID,
    LEAK_CLOCK,
    LEAK_GETRANDOM,
    LEAK_PREEMPT,
    LEAK_INTERRUPT,
    LEAK_COUNT
};

extern const char *const leak_names[LEAK_COUNT];

struct machine;

bool leak_is_open(const struct machine *machine, enum leak leak);

uint64_t source_tsc(struct machine *machine);
uint64_t source_rdrand(struct machine *machine);
struct cpuid_answer source_cpuid(struct machine *machine, uint32_t leaf, uint32_t subleaf);
uint64_t source_clock(struct machine *machine, enum clock_kind kind);
void source_random_bytes(struct machine *machine, void *bytes, size_t size);

// The scheduler's choice of a number below `limit`.
uint64_t source_schedule(struct machine *machine, uint64_t limit);

// How late a timer's interrupt comes.
uint64_t source_interrupt_delay_ns(struct machine *machine);
