// Branch coverage, which guides the explorer. An edge is one direction, taken or not taken, of a
// conditional branch in user code. It is identified by a hash of the branch's distance and its
// offset in the page, so it is the same wherever the code is loaded. The interpreter and translated
// code mark the same edges, so coverage does not depend on what has been translated.
#pragma once

#include "vmm/memory/page.h"

enum { EDGE_BITS = 16, EDGES = 1 << EDGE_BITS };

// This lies in the host's lowest 2 GiB, so that translated code can write to it by an absolute
// address and needs no register.
struct coverage {
    uint8_t is_taken[EDGES];
    uint8_t is_known[EDGES]; // The engines never use this. It is for the explorer's own marks.
};

// `end` is the address that follows the branch.
static inline uint32_t edge_of(uint64_t end, uint64_t displacement, bool jumps) {
    uint64_t name = (displacement * PAGE_BYTES + end % PAGE_BYTES) * 2 + jumps;
    return name * 0x9e3779b97f4a7c15 >> (64 - EDGE_BITS);
}
