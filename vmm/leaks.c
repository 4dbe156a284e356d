#include "vmm/leaks.h"

#include "vmm/machine.h"

#include <sys/random.h>
#include <x86intrin.h>

const char *const leak_names[LEAK_COUNT] = {
    [LEAK_TSC] = "tsc",
    [LEAK_RDRAND] = "rdrand",
    [LEAK_CPUID] = "cpuid",
    [LEAK_CLOCK] = "clock",
    [LEAK_GETRANDOM] = "getrandom",
    [LEAK_PREEMPT] = "preempt",
    [LEAK_INTERRUPT] = "interrupt",
};

bool leak_is_open(const struct machine *machine, enum leak leak) {
    return machine->image->leaks >> leak & 1;
}

static uint64_t host_entropy(void) {
    uint64_t value;
    if (getentropy(&value, sizeof value))
        fatal_errno("the host has no randomness to leak");
    return value;
}

// The counter runs at 1 GHz.
uint64_t source_tsc(const struct machine *machine) {
    return leak_is_open(machine, LEAK_TSC)
               ? __rdtsc()
               : clock_read(&machine->state.clock, CLOCK_KIND_MONOTONIC);
}

uint64_t source_rdrand(struct machine *machine) {
    return leak_is_open(machine, LEAK_RDRAND) ? host_entropy()
                                              : random_next(&machine->state.random.rdrand);
}

struct cpuid_answer source_cpuid(const struct machine *machine, uint32_t leaf, uint32_t subleaf) {
    return leak_is_open(machine, LEAK_CPUID) ? host_cpuid(leaf, subleaf) : model_cpuid(leaf);
}

uint64_t source_clock(struct machine *machine, enum clock_kind kind) {
    machine->host->clock_was_read = true;
    return leak_is_open(machine, LEAK_CLOCK) ? host_clock_ns(kind)
                                             : clock_read(&machine->state.clock, kind);
}

void source_random_bytes(struct machine *machine, void *bytes, size_t size) {
    uint64_t leaked = leak_is_open(machine, LEAK_GETRANDOM) ? host_entropy() : 0;
    random_fill(leak_is_open(machine, LEAK_GETRANDOM) ? &leaked : &machine->state.random.getrandom,
                bytes, size);
}

uint64_t source_schedule(struct machine *machine, uint64_t limit) {
    uint64_t leaked = leak_is_open(machine, LEAK_PREEMPT) ? host_clock_ns(CLOCK_KIND_MONOTONIC) : 0;
    return random_below(leaked ? &leaked : &machine->state.random.scheduler, limit);
}

// Linux preempts from its timer, so for that guest the two leaks are one.
uint64_t source_interrupt_delay_ns(const struct machine *machine) {
    const uint64_t most_ns = 50000;
    bool is_late = leak_is_open(machine, LEAK_INTERRUPT) || leak_is_open(machine, LEAK_PREEMPT);
    return is_late ? host_clock_ns(CLOCK_KIND_MONOTONIC) % most_ns : 0;
}
