#include "vmm/machine/door.h"

#include "vmm/base/allocate.h"
#include "vmm/machine/access.h"
#include "vmm/machine/actions.h"

#include <inttypes.h>
#include <stdlib.h>

static bool set_register(struct machine *machine, uint64_t number,
                         const struct register_change *change, struct error *error) {
    struct cpu *cpu = machine_cpu_of(machine, number);
    if (!cpu)
        return fail(error, "there is no thread %" PRIu64, number);
    if (change->index < GPR_COUNT)
        cpu->gpr[change->index] = change->value;
    else if (change->value < USER_ADDRESS_END || machine_runs_kernel(machine))
        cpu->rip = change->value;
    else
        return fail(error, "rip cannot be %#" PRIx64 ", which is outside the address space",
                    change->value);
    return true;
}

static bool apply_entry(struct machine *machine, enum entry_kind kind, uint64_t target,
                        const void *data, size_t size, struct error *error) {
    const struct guest_kind *guest = machine->image->guest;
    struct fault fault;
    switch (kind) {
    case ENTRY_WRITE:
        return guest_write(machine, target, data, size, 0) ||
               fail_unmapped(machine, "write", target, size, error);
    case ENTRY_REGISTER:
        return set_register(machine, target, data, error);
    case ENTRY_FAULT:
        return fault_unpack(data, size, &fault) && actions_add_fault(machine, &fault, error);
    case ENTRY_VARY:
        return sources_vary(machine, target, data, error);
    case ENTRY_SEED:
        machine_seed(machine, target);
        return true;
    case ENTRY_FRAME:
        if (!guest->receive_frame)
            return fail(error, "only a Linux guest takes a frame");
        guest->receive_frame(machine, data, size);
        return true;
    case ENTRY_CONTROL:
        return actions_apply_control(machine, target, load64(data), error);
    case ENTRY_MESSAGE:
        if (!guest->receive_message)
            return fail(error, "only a Linux guest takes messages");
        return guest->receive_message(machine, target, data, size, error);
    default: // Input and leaked values are only logged. Whatever asked for them delivers them.
        return true;
    }
}

bool journal_repeat(struct machine *machine, enum entry_kind kind, uint64_t target,
                    const void *data, size_t size, struct error *error) {
    if (!apply_entry(machine, kind, target, data, size, error))
        return false;
    struct position here = machine_position(machine);
    struct entry entry = {here.time_ns, here.instructions, kind, target};
    uint8_t *record = history_append(&machine->histories[HISTORY_JOURNAL], sizeof entry + size);
    memcpy(record, &entry, sizeof entry);
    if (size)
        memcpy(record + sizeof entry, data, size);
    machine->progress.entries += kind != ENTRY_INPUT;
    return true;
}

bool journal_enter(struct machine *machine, enum entry_kind kind, uint64_t target, const void *data,
                   size_t size, struct error *error) {
    struct position diverged_at = machine->progress.diverged_at;
    replay_leave(machine);
    if (journal_repeat(machine, kind, target, data, size, error))
        return true;
    machine->progress.diverged_at = diverged_at;
    return false;
}

// Returns the next entry to replay, or NULL if none is left or the machine has diverged.
static const struct replay_item *next_item(const struct machine *machine) {
    uint64_t index = machine->progress.entries - machine->replay.first;
    return index < machine->replay.count && !machine->progress.diverged_at.is_set
               ? &machine->replay.items[index]
               : NULL;
}

const struct entry *replay_next_change(const struct machine *machine) {
    const struct replay_item *next = next_item(machine);
    return next && next->next_change < machine->replay.count
               ? &machine->replay.items[next->next_change].entry
               : NULL;
}

// Returns a negative number if the machine is before the entry's position, 0 if it is there, and a
// positive number if it has passed it. Where instructions were not counted, only the times are
// compared.
static int compare_position(const struct machine *machine, const struct entry *entry) {
    uint64_t now_ns = machine->state.clock.now_ns, count = machine->progress.instructions;
    bool are_counted = machine_counts(machine) && entry->instructions != UNCOUNTED;
    if (now_ns > entry->time_ns || (are_counted && count > entry->instructions))
        return 1;
    return now_ns < entry->time_ns || (are_counted && count < entry->instructions) ? -1 : 0;
}

void replay_leave(struct machine *machine) {
    if (next_item(machine))
        machine->progress.diverged_at = machine_position(machine);
}

static bool apply_recorded(struct machine *machine, const struct replay_item *item) {
    // The packed data may be unaligned, and will be read as a struct, so it is copied.
    void *data = duplicate(machine->replay.packed.bytes + item->data_offset, item->data_size);
    bool is_done = journal_repeat(machine, item->entry.kind, item->entry.target, data,
                                  item->data_size, &(struct error){0});
    free(data);
    return is_done;
}

void replay_catch_up(struct machine *machine, uint64_t entry_limit) {
    for (const struct entry *change;
         machine->progress.entries < entry_limit && (change = replay_next_change(machine));) {
        int order = compare_position(machine, change);
        if (order < 0)
            return;
        const struct replay_item *next = next_item(machine);
        if (order > 0 || change != &next->entry || !apply_recorded(machine, next))
            replay_leave(machine);
    }
}

void replay_pass_leak(struct machine *machine, uint64_t leak, void *value, size_t size) {
    const struct replay_item *next = next_item(machine);
    if (next && next->entry.kind == ENTRY_LEAK && next->entry.target == leak &&
        next->data_size == size && compare_position(machine, &next->entry) == 0)
        memcpy(value, machine->replay.packed.bytes + next->data_offset, size);
    else
        replay_leave(machine);
    if (!machine->options.forgets_input)
        journal_repeat(machine, ENTRY_LEAK, leak, value, size, &(struct error){0});
}
