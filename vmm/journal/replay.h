// A replay is a list of recorded journal entries that a machine is to follow. The list has two
// sorts of entry. A leak's value is handed out when the guest asks for it, in place of the host's.
// Any other entry is a change, which the machine applies by itself when it reaches the entry's
// position.
//
// This file has the list, and its packed form for recordings. machine/door.h has the code that
// follows it.
#pragma once

#include "vmm/base/bytes.h"
#include "vmm/journal/journal.h"

struct replay {
    uint64_t first; // The number of journal entries that come before the first of these.
    struct buffer packed;
    struct replay_item {
        struct entry entry;
        size_t data_offset, data_size; // Where the entry's data is in `packed`.
        size_t next_change; // The index of the first change from this item on, or `count`.
    } * items;
    size_t count, capacity;
};

// Appends the packed form of a journal's entries, from the one numbered `first` on. In that form
// each record is preceded by its size, in 8 bytes. Standard input is neither packed nor numbered,
// because the image keeps it. `entries` is the number of all other entries in the journal.
void entries_pack(const struct history *journal, uint64_t entries, uint64_t first,
                  struct buffer *packed);

// Replaces the list with packed entries. If any is malformed, it returns false and leaves the list
// empty.
bool replay_unpack(struct replay *replay, const void *packed, size_t size);
void replay_free(struct replay *replay);
