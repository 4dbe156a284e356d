// The table uses open addressing with linear probing. Removing an entry moves later ones back, so
// there are no tombstones and a search always ends at an empty slot.
#include "vmm/memory/index.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>
#include <sys/mman.h>

// From this many entries on, the table is in huge pages: it is used at random, and with small pages
// each use would miss the TLB as well as the cache.
enum { HUGE_CAPACITY = (2 << 20) / sizeof(struct index_entry) };

static struct index_entry *allocate_entries(size_t capacity) {
    size_t size = capacity * sizeof(struct index_entry);
    if (capacity < HUGE_CAPACITY)
        return allocate(size);
    struct index_entry *entries = reserve(size);
    madvise(entries, size, MADV_HUGEPAGE);
    return entries;
}

void index_prefetch(const struct index *index, uint32_t tag) {
    if (index->capacity)
        __builtin_prefetch(&index->entries[tag & (index->capacity - 1)]);
}

uint32_t index_next(const struct index *index, uint32_t tag, size_t *probes) {
    if (!index->count)
        return 0;
    for (;;) {
        struct index_entry entry = index->entries[(tag + (*probes)++) & (index->capacity - 1)];
        if (!entry.id || entry.tag == tag)
            return entry.id;
    }
}

static void place(struct index *index, struct index_entry entry) {
    size_t mask = index->capacity - 1, at = entry.tag & mask;
    while (index->entries[at].id)
        at = (at + 1) & mask;
    index->entries[at] = entry;
}

static void enlarge(struct index *index) {
    struct index old = *index;
    index->capacity = old.capacity ? old.capacity * 2 : 256;
    index->entries = allocate_entries(index->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].id)
            place(index, old.entries[i]);
    index_free(&old);
}

void index_insert(struct index *index, uint32_t tag, uint32_t id) {
    if (++index->count * 2 > index->capacity)
        enlarge(index);
    place(index, (struct index_entry){tag, id});
}

void index_remove(struct index *index, uint32_t tag, uint32_t id) {
    if (!index->count)
        return;
    struct index_entry *entries = index->entries;
    size_t mask = index->capacity - 1, hole = tag & mask;
    for (; entries[hole].id != id; hole = (hole + 1) & mask)
        if (!entries[hole].id)
            return;
    for (size_t at = (hole + 1) & mask; entries[at].id; at = (at + 1) & mask)
        if (((at - entries[at].tag) & mask) >= ((at - hole) & mask)) {
            entries[hole] = entries[at];
            hole = at;
        }
    entries[hole].id = 0;
    index->count--;
}

void index_free(struct index *index) {
    if (index->capacity < HUGE_CAPACITY)
        free(index->entries);
    else
        munmap(index->entries, index->capacity * sizeof *index->entries);
    *index = (struct index){0};
}
