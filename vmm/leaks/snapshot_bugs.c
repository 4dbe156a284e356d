#include "vmm/leaks/snapshot_bugs.h"

#include "vmm/leaks/leaks.h"

void snapshot_bugs_spoil_cpu(const struct machine *machine, struct cpu *cpu,
                             struct system_cpu *system) {
    if (leak_is_open(machine, LEAK_MXCSR))
        cpu->fpu.mxcsr = MXCSR_AT_RESET;
    if (leak_is_open(machine, LEAK_SHADOW) && system)
        system->interrupt_shadow = false;
}

// The mistake is to work out the time that is left while the machine still has its old clock.
void snapshot_bugs_spoil_timer(const struct machine *machine, uint64_t *deadline_ns,
                               uint64_t old_now_ns) {
    if (leak_is_open(machine, LEAK_DEADLINE) && *deadline_ns < NEVER_NS)
        *deadline_ns =
            machine->state.clock.now_ns + (*deadline_ns - min64(old_now_ns, *deadline_ns));
}

void snapshot_bugs_spoil_request(const struct machine *machine, uint64_t *deadline_ns) {
    if (leak_is_open(machine, LEAK_IN_FLIGHT))
        *deadline_ns = NEVER_NS;
}

// The loader's writes stay tracked, or a snapshot would not even hold the program.
bool snapshot_bugs_skip_tracking(const struct machine *machine) {
    return leak_is_open(machine, LEAK_DIRTY) && machine->run;
}
