#include "vmm/guests/program/stalls.h"

#include "vmm/guests/program/guest.h"
#include "vmm/guests/program/threads.h"

#include <inttypes.h>

enum { STILL_TICKS = 2, LONG_TICKS = 3000 / HOST_TICK_MS };

static bool starves_another(struct machine *machine) {
    struct process *process = machine_process(machine);
    for (size_t i = 0; i < process->thread_count; i++)
        if (i != process->current && thread_ready_ns(machine, &process->threads[i]) < NEVER_NS)
            return true;
    return false;
}

// If the registers are the same at several ticks in a row, the thread is spinning. A spin loop with
// a counter looks like real work, so it is given longer, and the warning is less sure.
void stalls_observe(struct machine *machine, const struct cpu *sample) {
    if (machine->state.clock.counts_instructions) // Then a thread that spins is preempted.
        return;
    __auto_type stall = &program_local(machine)->stall;
    if (stall->exits != machine->state.clock.exits)
        stall->ticks = 0;
    bool still = stall->ticks && memcmp(stall->gpr, sample->gpr, sizeof stall->gpr) == 0;
    stall->still_ticks = still ? stall->still_ticks + 1 : 0;
    stall->exits = machine->state.clock.exits;
    stall->ticks++;
    memcpy(stall->gpr, sample->gpr, sizeof stall->gpr);

    bool spins = stall->still_ticks >= STILL_TICKS;
    bool is_slow =
        stall->ticks >= LONG_TICKS || (machine->host->out_of_time && stall->ticks > STILL_TICKS);
    if (program_image(machine->image)->warned_of_spin || !(spins || is_slow) ||
        !starves_another(machine))
        return;
    program_image(machine->image)->warned_of_spin = true;
    char place[256];
    symbols_describe(program_image(machine->image)->executable->symbols, sample->rip, place,
                     sizeof place);
    machine_warn(
        machine,
        "thread %" PRIu64
        " %s at %s while other threads wait. On clock `exits` threads switch only at system "
        "calls, so a spin loop never ends: call sched_yield() in it, wait on a mutex, or use "
        "a software engine on its default clock",
        current_thread(machine_process(machine))->number, spins ? "spins" : "may be spinning",
        place);
}

void stalls_describe_deadlock(struct machine *machine, char *text, size_t size) {
    const struct process *process = machine_process(machine);
    size_t used = snprintf(text, size, "no thread can ever run again");
    const char *separator = ":";
    for (size_t i = 0; i < process->thread_count && used < size; i++) {
        const struct thread *thread = &process->threads[i];
        if (thread->status == THREAD_ENDED)
            continue;
        char place[256] = "";
        if (thread->status == THREAD_WAITING)
            symbols_describe(program_image(machine->image)->executable->symbols, thread->wait.futex,
                             place, sizeof place);
        used +=
            snprintf(text + used, size - used, "%s thread %" PRIu64 " %s%s", separator,
                     thread->number, *place ? "waits on the futex at " : "sleeps for ever", place);
        separator = ";";
    }
}
