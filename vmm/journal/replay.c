#include "vmm/journal/replay.h"

#include "vmm/base/allocate.h"
#include "vmm/machine/machine.h"

#include <stdlib.h>

static bool is_input(struct record record) {
    return ((const struct entry *)record.bytes)->kind == ENTRY_INPUT;
}

void entries_pack(const struct machine *machine, uint64_t first, struct buffer *packed) {
    struct history_reader reader = {.history = machine->histories[HISTORY_JOURNAL]};
    size_t count = history_count(reader.history), index = count;
    for (uint64_t entries = machine->progress.entries; index && entries > first;)
        entries -= !is_input(history_record(&reader, --index));
    for (; index < count; index++) {
        struct record record = history_record(&reader, index);
        if (is_input(record))
            continue;
        buffer_append(packed, &(uint64_t){record.size}, sizeof(uint64_t));
        buffer_append(packed, record.bytes, record.size);
    }
    history_finish_reading(&reader);
}

// Returns where the next one starts, or 0.
static size_t unpack_one(struct schedule *schedule, size_t at) {
    const uint8_t *bytes = schedule->packed.bytes;
    size_t left = schedule->packed.size - at, header = sizeof(uint64_t) + sizeof(struct entry);
    if (left < header || load64(bytes + at) - sizeof(struct entry) > left - header)
        return 0;
    struct scheduled item = {.data_offset = at + header,
                             .data_size = load64(bytes + at) - sizeof(struct entry)};
    memcpy(&item.entry, bytes + at + sizeof(uint64_t), sizeof item.entry);
    if (item.entry.kind == ENTRY_INPUT ||
        !entry_is_well_formed(item.entry.kind, item.entry.target, bytes + item.data_offset,
                              item.data_size))
        return 0;
    APPEND(*schedule, item);
    return item.data_offset + item.data_size;
}

bool schedule_unpack(struct schedule *schedule, const void *packed, size_t size) {
    schedule_free(schedule);
    buffer_append(&schedule->packed, packed, size);
    for (size_t at = 0; at < size;) {
        at = unpack_one(schedule, at);
        if (!at) {
            schedule_free(schedule);
            return false;
        }
    }
    for (size_t i = schedule->count, action = i; i-- > 0;) {
        if (schedule->items[i].entry.kind != ENTRY_LEAK)
            action = i;
        schedule->items[i].next_action = action;
    }
    return true;
}

void schedule_free(struct schedule *schedule) {
    buffer_free(&schedule->packed);
    free(schedule->items);
    *schedule = (struct schedule){0};
}

static const struct scheduled *next_item(const struct machine *machine) {
    uint64_t index = machine->progress.entries - machine->schedule.first;
    return index < machine->schedule.count && !machine->progress.misfit.is_set
               ? &machine->schedule.items[index]
               : NULL;
}

const struct entry *schedule_next_action(const struct machine *machine) {
    const struct scheduled *next = next_item(machine);
    return next && next->next_action < machine->schedule.count
               ? &machine->schedule.items[next->next_action].entry
               : NULL;
}

// Negative while the machine is before the entry's position. Uncounted runs go by time alone.
static int compare_position(const struct machine *machine, const struct entry *entry) {
    uint64_t now_ns = machine->state.clock.now_ns, count = machine->progress.instructions;
    bool are_counted = machine_counts(machine) && entry->instructions != UNCOUNTED;
    if (now_ns > entry->time_ns || (are_counted && count > entry->instructions))
        return 1;
    return now_ns < entry->time_ns || (are_counted && count < entry->instructions) ? -1 : 0;
}

void schedule_leave(struct machine *machine) {
    if (next_item(machine))
        machine->progress.misfit = machine_position(machine);
}

static bool carry_out(struct machine *machine, const struct scheduled *item) {
    // The data may lie at any address, and is read as a struct.
    void *data = duplicate(machine->schedule.packed.bytes + item->data_offset, item->data_size);
    bool is_done = journal_repeat(machine, item->entry.kind, item->entry.target, data,
                                  item->data_size, &(struct error){0});
    free(data);
    return is_done;
}

void schedule_catch_up(struct machine *machine, uint64_t entry_limit) {
    for (const struct entry *action;
         machine->progress.entries < entry_limit && (action = schedule_next_action(machine));) {
        int order = compare_position(machine, action);
        if (order < 0)
            return;
        const struct scheduled *next = next_item(machine);
        if (order > 0 || action != &next->entry || !carry_out(machine, next))
            schedule_leave(machine);
    }
}

void schedule_pass_leak(struct machine *machine, uint64_t leak, void *value, size_t size) {
    const struct scheduled *next = next_item(machine);
    if (next && next->entry.kind == ENTRY_LEAK && next->entry.target == leak &&
        next->data_size == size && compare_position(machine, &next->entry) == 0)
        memcpy(value, machine->schedule.packed.bytes + next->data_offset, size);
    else
        schedule_leave(machine);
    if (!machine->options.forgets_input)
        journal_repeat(machine, ENTRY_LEAK, leak, value, size, &(struct error){0});
}
