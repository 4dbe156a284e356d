// A machine can follow recorded journal entries: it carries out each action as it moves on from the
// action's position, and an opened leak gives the recorded value instead of the host's.
//
// The place in the replay is `progress.entries`, so it travels with snapshots. Once an entry does
// not fit, or one is made by hand, the rest are passed over.
#pragma once

#include "vmm/base/bytes.h"
#include "vmm/journal/journal.h"

struct replay {
    uint64_t first; // entries that come before it
    struct buffer packed;
    struct replay_item {
        struct entry entry;
        size_t data_offset, data_size;
        size_t next_change; // the first from here on that is not a leak's value, or `count`
    } * items;
    size_t count, capacity;
};

// Packed entries are records of the journal, each after its size as 8 bytes. Input is not among
// them: it is the image's tape.
void entries_pack(const struct history *journal, uint64_t entries, uint64_t first,
                  struct buffer *packed);

// Fails, leaving the replay empty, for entries that the journal could not have held.
bool replay_unpack(struct replay *replay, const void *packed, size_t size);
void replay_free(struct replay *replay);
