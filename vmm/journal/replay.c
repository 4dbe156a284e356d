#include "vmm/journal/replay.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>

static bool is_input(struct record record) {
    return ((const struct entry *)record.bytes)->kind == ENTRY_INPUT;
}

void entries_pack(const struct history *journal, uint64_t entries, uint64_t first,
                  struct buffer *packed) {
    struct history_reader reader = {.history = journal};
    size_t count = history_count(reader.history), index = count;
    while (index && entries > first)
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
