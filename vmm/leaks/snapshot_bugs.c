#include "vmm/leaks/snapshot_bugs.h"

#include "vmm/leaks/leaks.h"

// The time left is worked out while the machine still has its old clock.
static uint64_t rearmed_ns(const struct machine *machine, uint64_t deadline_ns,
                           uint64_t old_now_ns) {
    uint64_t left_ns = deadline_ns - min64(old_now_ns, deadline_ns);
    return deadline_ns < NEVER_NS ? machine->state.clock.now_ns + left_ns : deadline_ns;
}

static void spoil_thread(struct machine *machine, struct thread *thread, uint64_t old_now_ns) {
    if (leak_is_open(machine, LEAK_MXCSR))
        thread->cpu.fpu.mxcsr = MXCSR_AT_RESET;
    if (leak_is_open(machine, LEAK_DEADLINE) && thread_is_blocked(thread))
        thread->wait.deadline_ns = rearmed_ns(machine, thread->wait.deadline_ns, old_now_ns);
}

static void spoil_pc(struct machine *machine, struct pc *pc, uint64_t old_now_ns) {
    if (leak_is_open(machine, LEAK_MXCSR))
        pc->cpu.fpu.mxcsr = MXCSR_AT_RESET;
    if (leak_is_open(machine, LEAK_DEADLINE) && pc->apic.deadline_tsc)
        pc->apic.deadline_ns = rearmed_ns(machine, pc->apic.deadline_ns, old_now_ns);
    if (leak_is_open(machine, LEAK_SHADOW))
        pc->system.interrupt_shadow = false;
    if (leak_is_open(machine, LEAK_IN_FLIGHT))
        pc->block.deadline_ns = pc->data_block.deadline_ns = NEVER_NS;
}

void lapses_after_restore(struct machine *machine, uint64_t old_now_ns) {
    if (!machine->image->leaks)
        return;
    if (machine_is_linux(machine))
        spoil_pc(machine, &machine->state.pc, old_now_ns);
    else
        for (size_t i = 0; i < machine->state.program.thread_count; i++)
            spoil_thread(machine, &machine->state.program.threads[i], old_now_ns);
}

// The loader's writes stay tracked, or a snapshot would not even hold the program.
bool lapses_skip_tracking(const struct machine *machine) {
    return leak_is_open(machine, LEAK_DIRTY) && machine->run && !machine_is_linux(machine);
}
