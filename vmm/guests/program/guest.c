// The program guest, put together.
#include "vmm/guests/program/guest.h"
#include "vmm/base/allocate.h"
#include "vmm/guests/program/actions.h"
#include "vmm/guests/program/exits.h"
#include "vmm/guests/program/flags.h"
#include "vmm/guests/program/loader.h"
#include "vmm/guests/program/stalls.h"
#include "vmm/guests/program/threads.h"
#include "vmm/guests/program/trap_sites.h"
#include "vmm/leaks/simulated_cpu.h"

#include <stdlib.h>

static const struct field fields[] = {
    {.name = "", .size = sizeof(struct state), .members = state_fields},
    FIELD_INLINE(struct state, program, process_fields),
    {0},
};

static unsigned narrow_rights(void *context, uint64_t page, unsigned rights) {
    struct machine *machine = context;
    struct hidden_code *hidden_code = program_local(machine)->hidden_code;
    if (hidden_code)
        rights = hidden_code->narrow_rights(hidden_code, page, rights);
    return suspects_guard_page(machine, page) ? rights & ~RIGHT_EXECUTE : rights;
}

static void attach(struct machine *machine) {
    machine->engine->regions = &machine->state.program.regions;
    machine->engine->hooks.narrow_rights = narrow_rights;
}

static bool has_region(const struct region *regions, size_t count, const struct region *wanted) {
    size_t at = count_keys_up_to(regions, count, sizeof *regions, wanted->start);
    return at && memcmp(&regions[at - 1], wanted, sizeof *wanted) == 0;
}

static void remap_missing(struct engine *engine, const struct region *these, size_t count,
                          const struct region *others, size_t other_count) {
    for (size_t i = 0; i < count; i++)
        if (!has_region(others, other_count, &these[i]))
            engine->operations->remap(engine, these[i].start / PAGE_BYTES,
                                      these[i].end / PAGE_BYTES);
}

// The engine must be told of every region that is not the same before and after.
static void restore(struct machine *machine, const uint8_t *saved) {
    const struct regions *regions = &machine->state.program.regions;
    size_t old_count = regions->count;
    struct region *old = duplicate(regions->items, old_count * sizeof *old);
    machine_synchronise(machine);
    fields_restore(fields, machine->image->parts, &machine->state, saved);
    remap_missing(machine->engine, old, old_count, regions->items, regions->count);
    remap_missing(machine->engine, regions->items, regions->count, old, old_count);
    free(old);
    suspects_remap(machine);
    program_local(machine)->stall.ticks = 0;
}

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
    .local_bytes = sizeof(struct program_local),
    .attach = attach,
    .restore = restore,
    .observe = stalls_observe,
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
