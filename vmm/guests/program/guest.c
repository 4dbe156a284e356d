// The program guest, put together.
#include "vmm/guests/program/actions.h"
#include "vmm/guests/program/exits.h"
#include "vmm/guests/program/flags.h"
#include "vmm/guests/program/loader.h"
#include "vmm/guests/program/stalls.h"
#include "vmm/guests/program/threads.h"
#include "vmm/guests/program/trap_sites.h"
#include "vmm/leaks/simulated_cpu.h"

static const struct field fields[] = {
    {.name = "", .size = sizeof(struct state), .members = state_fields},
    FIELD_INLINE(struct state, program, process_fields),
    {0},
};

static bool covers(const struct state *state, const struct store *store, store_id memory) {
    const struct regions *regions = &state->program.regions;
    uint64_t hole = 0;
    for (size_t i = 0; i < regions->count; hole = regions->items[i++].end / PAGE_BYTES)
        if (!tree_is_zero(store, memory, hole, regions->items[i].start / PAGE_BYTES))
            return false;
    return tree_is_zero(store, memory, hole, TREE_PAGES);
}

static struct cpu *cpu_of(struct machine *machine) {
    return &current_thread(&machine->state.program)->cpu;
}

static bool execute(struct machine *machine, uint64_t limit, struct engine_exit *exit,
                    struct error *error) {
    if (!machine->engine->operations->counts_instructions)
        machine->progress.instructions = UNCOUNTED;
    if (!(quirks_need_steps(machine) ? quirks_execute : suspects_execute)(machine, limit, exit,
                                                                          error))
        return false;
    if (exit->kind == EXIT_SYSCALL || exit->kind == EXIT_EXCEPTION)
        flags_clear_dead(machine, exit);
    return true;
}

const struct guest_kind program_guest = {
    .bit = FOR_PROGRAM,
    .fields = fields,
    .load = program_load,
    .covers = covers,
    .cpu = cpu_of,
    .settle = threads_end_due_waits,
    .choose = threads_schedule,
    .next_event_ns = threads_next_event_ns,
    .execute = execute,
    .serve = program_handle_exit,
    .describe_deadlock = stalls_describe_deadlock,
    .apply_fault = program_apply_fault,
    .apply_control = program_apply_control,
};
