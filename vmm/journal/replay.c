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

// Adds the entry that is packed at `at`. Returns where the next one starts, or 0 if this one is
// malformed.
static size_t unpack_one(struct replay *replay, size_t at) {
    const uint8_t *bytes = replay->packed.bytes;
    size_t left = replay->packed.size - at, header = sizeof(uint64_t) + sizeof(struct entry);
    if (left < header || load64(bytes + at) - sizeof(struct entry) > left - header)
        return 0;
    struct replay_item item = {.data_offset = at + header,
                               .data_size = load64(bytes + at) - sizeof(struct entry)};
    memcpy(&item.entry, bytes + at + sizeof(uint64_t), sizeof item.entry);
    if (item.entry.kind == ENTRY_INPUT ||
        !entry_is_well_formed(item.entry.kind, item.entry.target, bytes + item.data_offset,
                              item.data_size))
        return 0;
    APPEND(*replay, item); // NOLINT(clang-analyzer-unix.Malloc): replay_free() clears the pointer
    return item.data_offset + item.data_size;
}

bool replay_unpack(struct replay *replay, const void *packed, size_t size) {
    replay_free(replay);
    buffer_append(&replay->packed, packed, size);
    for (size_t at = 0; at < size;) {
        at = unpack_one(replay, at);
        if (!at) {
            replay_free(replay);
            return false;
        }
    }
    for (size_t i = replay->count, change = i; i-- > 0;) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): replay_free() clears the count
        if (replay->items[i].entry.kind != ENTRY_LEAK)
            change = i;
        replay->items[i].next_change = change;
    }
    return true;
}

void replay_free(struct replay *replay) {
    buffer_free(&replay->packed);
    free(replay->items);
    *replay = (struct replay){0};
}
