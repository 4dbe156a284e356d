// The Linux guest, as the run loop sees it.
#include "vmm/machine/guest.h"

#include "vmm/devices/power.h"
#include "vmm/guests/linux/actions.h"
#include "vmm/guests/linux/board.h"
#include "vmm/guests/linux/loader.h"
#include "vmm/machine/machine.h"

static const char *check_times(const void *object, const struct image *image) {
    (void)image;
    const struct state *state = object;
    if (!state->clock.counts_instructions)
        return "clock.counts_instructions is not set, as it always is for Linux";
    if (state->pc.block.deadline_ns < min64(state->clock.now_ns, NEVER_NS))
        return "block.deadline_ns is in the past";
    if (state->pc.data_block.deadline_ns < min64(state->clock.now_ns, NEVER_NS))
        return "data_block.deadline_ns is in the past";
    return NULL;
}

static const struct field fields[] = {
    {.name = "", .size = sizeof(struct state), .members = state_fields},
    FIELD_INLINE(struct state, pc, pc_fields),
    FIELD_RULES(check_times),
};

static void attach(struct machine *machine) {
    machine->engine->board = &pc_board;
    machine->engine->system = &machine->state.pc.system;
}

static void restore(struct machine *machine, const uint8_t *saved) {
    fields_restore(fields, machine->image->parts, &machine->state, saved);
}

static bool covers(const struct state *state, const struct store *store, store_id memory) {
    return tree_is_zero(store, memory, DEVICE_GAP_START / PAGE_BYTES,
                        DEVICE_GAP_END / PAGE_BYTES) &&
           tree_is_zero(store, memory, pc_ram_end(&state->pc) / PAGE_BYTES, BRANCH_PAGES) &&
           disk_covers(store, memory, state->pc.data_block.sectors * SECTOR_BYTES);
}

static struct cpu *cpu(struct machine *machine) {
    return &machine->state.pc.cpu;
}

static void settle(struct machine *machine) {
    apic_settle(machine);
    virtio_block_settle(machine);
}

static bool choose(struct machine *machine) {
    const struct pc *pc = &machine->state.pc;
    if (machine->state.clock.now_ns < pc->paused_until_ns)
        return false;
    return !pc->system.is_halted || (pc->cpu.rflags & FLAG_IF && apic_has_interrupt(machine));
}

static uint64_t next_event_ns(struct machine *machine) {
    const struct pc *pc = &machine->state.pc;
    uint64_t next_ns = min64(apic_next_event_ns(machine),
                             min64(pc->block.deadline_ns, pc->data_block.deadline_ns));
    return machine->state.clock.now_ns < pc->paused_until_ns ? min64(next_ns, pc->paused_until_ns)
                                                             : next_ns;
}

static bool execute(struct machine *machine, uint64_t limit, struct engine_exit *exit,
                    struct error *error) {
    return machine->engine->operations->run(machine->engine, cpu(machine), limit, exit, error);
}

static void serve(struct machine *machine, const struct engine_exit *exit) {
    if (exit->kind == EXIT_SHUTDOWN)
        power_crash(machine, "the guest's CPU shut down after a triple fault");
}

static void describe_deadlock(struct machine *machine, char *text, size_t size) {
    snprintf(text, size, "the guest's kernel halted with %s",
             cpu(machine)->rflags & FLAG_IF ? "no timer set" : "interrupts off");
}

const struct guest_kind linux_guest = {
    .bit = FOR_LINUX,
    .fields = fields,
    .board = &pc_board,
    .attach = attach,
    .restore = restore,
    .load = linux_load,
    .covers = covers,
    .cpu = cpu,
    .settle = settle,
    .choose = choose,
    .next_event_ns = next_event_ns,
    .execute = execute,
    .serve = serve,
    .describe_deadlock = describe_deadlock,
    .apply_control = linux_apply_control,
};
