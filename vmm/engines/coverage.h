// Which ways the conditional branches of ring 3 have gone. Such an edge is named by a hash that
// holds no address, so it is the same in every process. The interpreter and translated code mark
// the same edges, whatever has been translated.
#pragma once

#include "vmm/memory/page.h"

enum { EDGE_BITS = 16, EDGES = 1 << EDGE_BITS };

// Lies in the lowest 2 GiB, where a store can reach it without a register.
struct coverage {
    uint8_t is_taken[EDGES];
    uint8_t is_known[EDGES]; // for whoever reads it
};

// `end` is the address that follows the branch.
static inline uint32_t edge_of(uint64_t end, uint64_t displacement, bool jumps) {
    uint64_t name = (displacement * PAGE_BYTES + end % PAGE_BYTES) * 2 + jumps;
    return name * 0x9e3779b97f4a7c15 >> (64 - EDGE_BITS);
}
