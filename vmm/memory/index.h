// A hash table from 32-bit tags to non-zero ids. Several ids may share a tag: the caller compares
// what they stand for.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct index_entry {
    uint32_t tag, id;
};

struct index {
    struct index_entry *entries;
    size_t count, capacity; // the capacity is a power of two, and at least twice the count
};

// The next id under `tag`, or 0. Start with `*probes` at 0.
uint32_t index_next(const struct index *index, uint32_t tag, size_t *probes);

// Starts to load the place of `tag`, which in a large index is never in the cache.
void index_prefetch(const struct index *index, uint32_t tag);
void index_insert(struct index *index, uint32_t tag, uint32_t id);

// Does nothing if the entry is absent.
void index_remove(struct index *index, uint32_t tag, uint32_t id);
void index_free(struct index *index);
