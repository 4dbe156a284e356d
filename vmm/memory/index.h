// An index is a hash table from 32-bit tags to ids, which are never 0. The caller computes the tag
// from its key. Several ids may have the same tag, so the caller must also compare the things that
// the ids stand for.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct index_entry {
    uint32_t tag, id;
};

struct index {
    struct index_entry *entries;
    size_t count, capacity; // The capacity is a power of two, and at least twice the count.
};

// Returns the next id that has this tag, or 0 if there are no more. Set `*probes` to 0 before the
// first call.
uint32_t index_next(const struct index *index, uint32_t tag, size_t *probes);

// Prefetches the slot for `tag`, which in a large index is hardly ever in the CPU's cache.
void index_prefetch(const struct index *index, uint32_t tag);
void index_insert(struct index *index, uint32_t tag, uint32_t id);

// Does nothing if the entry is absent.
void index_remove(struct index *index, uint32_t tag, uint32_t id);
void index_free(struct index *index);
