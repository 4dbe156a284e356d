// A region is a range of virtual addresses whose pages all have the same flags, like a line of
// /proc/self/maps. The list of regions describes the address space of a program guest: which pages
// exist, and with which rights.
//
// Invariant: regions are page-aligned, sorted and disjoint, and neighbours with equal flags are
// merged. So each layout has just one representation, and one hash.
#pragma once

#include "vmm/base/fields.h"
#include "vmm/memory/page.h"

enum { MAX_REGIONS = 65530 };
#define USER_ADDRESS_END UINT64_C(0x7ffffffff000)

// A region's flags are these, together with the RIGHT_ bits.
enum {
    REGION_MAPPED = 1 << 3, // Set in every region, so that flags of 0 mean a hole.
    REGION_STACK = 1 << 4,  // A stack stays mostly untouched, so the memory limit ignores it.
    REGION_FILE = 1 << 5,   // It began as a copy of a file.
    // The loader has searched it for traps, and it has been read-only since.
    REGION_SCANNED = 1 << 6,
    REGION_SHARED = 1 << 7, // It was mapped with MAP_SHARED, which is supported only for reading.
    REGION_FLAGS_END = 1 << 8,
};

struct region {
    uint64_t start, end, flags;
};

struct regions {
    uint64_t count;
    struct region items[MAX_REGIONS];
};

extern const struct field regions_fields[];

// Returns the first region that ends above `address`, or NULL.
const struct region *regions_from(const struct regions *regions, uint64_t address);

// Returns the flags at `address`, which are 0 in a hole.
uint64_t regions_flags(const struct regions *regions, uint64_t address);

// Returns the rights that the CPU grants for these flags. On x86, a page that can be written or
// executed can also be read.
static inline unsigned region_rights(uint64_t flags) {
    return flags & RIGHTS_ALL ? (flags & RIGHTS_ALL) | RIGHT_READ : 0;
}

// Returns whether there is room for a call to regions_set(), which adds at most two regions.
static inline bool regions_have_room(const struct regions *regions) {
    return regions->count + 2 <= MAX_REGIONS;
}

// Gives [start, end) these flags; 0 unmaps it.
void regions_set(struct regions *regions, uint64_t start, uint64_t end, uint64_t flags);

// Returns how many consecutive bytes from `address`, up to `size`, are mapped with all of `rights`.
uint64_t regions_span(const struct regions *regions, uint64_t address, uint64_t size,
                      unsigned rights);

bool regions_are_free(const struct regions *regions, uint64_t start, uint64_t end);

// Returns the start of the lowest free range of `size` bytes within [start, end), or 0.
uint64_t regions_find_free(const struct regions *regions, uint64_t start, uint64_t end,
                           uint64_t size);
