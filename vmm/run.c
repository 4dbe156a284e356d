#include "vmm/run.h"

#include "vmm/program/exits.h"
#include "vmm/program/suspects.h"
#include "vmm/program/threads.h"

const char *const stop_names[STOP_REASONS] = {
    [STOP_NONE] = "none",   [STOP_OUTPUT] = "output",     [STOP_TIME] = "time",
    [STOP_EXITS] = "exits", [STOP_MARK] = "mark",         [STOP_EXIT] = "exit",
    [STOP_CRASH] = "crash", [STOP_DEADLOCK] = "deadlock", [STOP_TIMEOUT] = "timeout",
    [STOP_ERROR] = "error",
};

static enum stop_reason ending(const struct machine *machine) {
    const struct result *result = &machine->state.result;
    if (!result->ended)
        return STOP_NONE;
    return result->signal ? STOP_CRASH : STOP_EXIT;
}

enum stop_reason machine_prepare(struct machine *machine, uint64_t deadline_ns) {
    struct clock *clock = &machine->state.clock;
    while (!ending(machine)) {
        if (clock->now_ns >= deadline_ns)
            return STOP_TIME;
        if (threads_schedule(machine))
            return STOP_NONE;
        uint64_t next_ns = min64(threads_next_wake_ns(machine),
                                 faults_next_ns(&machine->state.faults, clock->now_ns));
        if (next_ns >= NEVER_NS)
            return STOP_DEADLOCK;
        clock->now_ns = min64(next_ns, deadline_ns);
        machine_settle(machine);
    }
    return ending(machine);
}

static void run_to_next_exit(struct machine *machine, struct run *run) {
    struct engine_exit exit;
    if (!program_execute(machine, false, &exit, &run->error)) {
        machine->abandoned = true;
        run->reason = STOP_ERROR;
    } else if (exit.kind == EXIT_ABANDONED) {
        run->reason = STOP_TIMEOUT;
    } else {
        program_handle_exit(machine, &exit);
        machine->state.clock.now_ns += EXIT_COST_NS;
        machine->state.clock.exits++;
        machine_settle(machine);
    }
}

enum stop_reason machine_run(struct machine *machine, struct run *run) {
    machine->run = run;
    run->reason = STOP_NONE;
    while (!run->reason) {
        if (machine->host->out_of_time)
            run->reason = STOP_TIMEOUT;
        else if (machine->state.clock.exits >= run->exit_limit && !ending(machine))
            run->reason = STOP_EXITS;
        else if (!(run->reason = machine_prepare(machine, run->deadline_ns)))
            run_to_next_exit(machine, run);
    }
    machine->run = NULL;
    return run->reason;
}

void run_finish(struct run *run) {
    buffer_free(&run->recent_output);
}

void run_saw_output(struct run *run, const uint8_t *bytes, size_t size) {
    if (!run->text || run->reason)
        return;
    struct buffer *recent = &run->recent_output;
    buffer_append(recent, bytes, size);
    if (memmem(recent->bytes, recent->size, run->text, run->text_size))
        run->reason = STOP_OUTPUT;
    size_t kept = min64(recent->size, run->text_size - 1); // the text may span two writes
    memmove(recent->bytes, recent->bytes + recent->size - kept, kept);
    recent->size = kept;
}

void run_saw_mark(struct run *run, const char *name) {
    if (run->mark && (!*run->mark || strcmp(run->mark, name) == 0)) {
        snprintf(run->mark_reached, sizeof run->mark_reached, "%s", name);
        run->reason = STOP_MARK;
    }
}
