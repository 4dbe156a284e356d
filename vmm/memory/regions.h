// The address space of a program guest: which pages exist, and with which rights.
//
// Invariant: regions are page-aligned, sorted and disjoint, and neighbours with equal flags are
// merged, so one layout has one representation and one hash.
#pragma once

#include "vmm/base/fields.h"
#include "vmm/memory/page.h"

enum { MAX_REGIONS = 65530 };
#define USER_ADDRESS_END UINT64_C(0x7ffffffff000)

// Flags beside the RIGHT_ bits.
enum {
    REGION_MAPPED = 1 << 3,  // in every region, so that flags of 0 mean a hole
    REGION_STACK = 1 << 4,   // mostly untouched, so not charged to the memory limit
    REGION_FILE = 1 << 5,    // began as a copy of a file
    REGION_SCANNED = 1 << 6, // code that the loader made safe, and that has not been writable since
    REGION_SHARED = 1 << 7,  // mapped with MAP_SHARED, which is served only for reading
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

// The first region that ends above `address`, or NULL.
const struct region *regions_from(const struct regions *regions, uint64_t address);

// The flags at `address`; 0 in a hole.
uint64_t regions_flags(const struct regions *regions, uint64_t address);

// The rights that the CPU grants for these flags: it can read whatever it can use at all.
static inline unsigned region_rights(uint64_t flags) {
    return flags & RIGHTS_ALL ? (flags & RIGHTS_ALL) | RIGHT_READ : 0;
}

// Whether a call to regions_set() has room, whatever its range.
static inline bool regions_have_room(const struct regions *regions) {
    return regions->count + 2 <= MAX_REGIONS;
}

// Gives [start, end) these flags; 0 unmaps it.
void regions_set(struct regions *regions, uint64_t start, uint64_t end, uint64_t flags);

// How many bytes in a row, from `address` and at most `size`, are mapped with all of `rights`.
uint64_t regions_span(const struct regions *regions, uint64_t address, uint64_t size,
                      unsigned rights);

bool regions_are_free(const struct regions *regions, uint64_t start, uint64_t end);

// The lowest free range of `size` bytes within [start, end), or 0.
uint64_t regions_find_free(const struct regions *regions, uint64_t start, uint64_t end,
                           uint64_t size);
