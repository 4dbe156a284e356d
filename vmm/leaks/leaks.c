#include "vmm/leaks/leaks.h"

#include "vmm/machine/door.h"

#include <sched.h>
#include <sys/random.h>
#include <x86intrin.h>

bool leak_is_open(const struct machine *machine, enum leak leak) {
    return machine->image->leaks >> leak & 1;
}

uint64_t host_entropy(void) {
    uint64_t value;
    if (getentropy(&value, sizeof value))
        fatal_errno("the host has no randomness to leak");
    return value;
}

uint64_t leak_let_in(struct machine *machine, enum leak leak, uint64_t value) {
    replay_pass_leak(machine, leak, &value, sizeof value);
    return value;
}

// The time-stamp counter runs at 1 GHz.
uint64_t source_tsc(struct machine *machine) {
    return leak_is_open(machine, LEAK_TSC)
               ? leak_let_in(machine, LEAK_TSC, __rdtsc())
               : clock_read(&machine->state.clock, CLOCK_KIND_MONOTONIC) +
                     machine->state.clock.tsc_offset;
}

uint64_t source_rdrand(struct machine *machine) {
    return leak_is_open(machine, LEAK_RDRAND) ? leak_let_in(machine, LEAK_RDRAND, host_entropy())
                                              : random_next(&machine->state.random.rdrand);
}

struct cpuid_answer source_cpuid(struct machine *machine, uint32_t leaf, uint32_t subleaf) {
    if (!leak_is_open(machine, LEAK_CPUID))
        return model_cpuid(machine_has(machine, PART_V3), leaf, subleaf);
    struct cpuid_answer answer = host_cpuid(machine_has(machine, PART_V3), leaf, subleaf);
    replay_pass_leak(machine, LEAK_CPUID, &answer, sizeof answer);
    return answer;
}

uint64_t source_processor(struct machine *machine) {
    return leak_is_open(machine, LEAK_RDPID) ? leak_let_in(machine, LEAK_RDPID, sched_getcpu()) : 0;
}

uint64_t source_clock(struct machine *machine, enum clock_kind kind) {
    machine->host->clock_was_read = true;
    return leak_is_open(machine, LEAK_CLOCK) ? leak_let_in(machine, LEAK_CLOCK, host_clock_ns(kind))
                                             : clock_read(&machine->state.clock, kind);
}

// With the leak open, the guest's files look as if they had been packed when this process started.
uint64_t source_file_time_ns(struct machine *machine) {
    return leak_is_open(machine, LEAK_MTIME)
               ? leak_let_in(machine, LEAK_MTIME, machine->host->started_ns)
               : WALL_START_NS;
}

void source_random_bytes(struct machine *machine, void *bytes, size_t size) {
    if (leak_is_open(machine, LEAK_GETRANDOM))
        random_fill(&(uint64_t){leak_let_in(machine, LEAK_GETRANDOM, host_entropy())}, bytes, size);
    else
        random_fill(&machine->state.random.getrandom, bytes, size);
}

uint64_t source_scheduler_choice(struct machine *machine, uint64_t limit) {
    if (!leak_is_open(machine, LEAK_PREEMPT))
        return random_below(&machine->state.random.scheduler, limit);
    uint64_t choice = random_below(&(uint64_t){host_clock_ns(CLOCK_KIND_MONOTONIC)}, limit);
    return leak_let_in(machine, LEAK_PREEMPT, choice) % limit;
}

static uint64_t delay_ns(struct machine *machine, enum leak leak) {
    const uint64_t most_ns = 50000;
    if (!leak_is_open(machine, leak))
        return 0;
    return leak_let_in(machine, leak, host_clock_ns(CLOCK_KIND_MONOTONIC) % most_ns) % most_ns;
}

// Linux preempts threads from its timer interrupt, so for a Linux guest the leak `preempt` delays
// that interrupt too.
uint64_t source_interrupt_delay_ns(struct machine *machine) {
    return delay_ns(machine, leak_is_open(machine, LEAK_PREEMPT) ? LEAK_PREEMPT : LEAK_INTERRUPT);
}

uint64_t source_disk_delay_ns(struct machine *machine) {
    return delay_ns(machine, LEAK_DISK);
}
