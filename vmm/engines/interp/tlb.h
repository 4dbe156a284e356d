// The translation lookaside buffer (TLB) caches where each virtual page is in host memory. This
// file has its storage, and mmu.h decides what goes in. It is direct-mapped, and it grows with the
// guest's working set. An entry of zeros is empty, so the room that it has not grown into costs no
// memory.
#pragma once

#include "vmm/engines/interp/frames.h"

enum {
    TLB_FIRST_BITS = 12,
    TLB_MOST_BITS = 22,
    // The excess keeps a slot's parts from competing for one set of the host's caches.
    TLB_ROOM = (1 << TLB_MOST_BITS) + 4232,
};

// If an access is forbidden only because the page has a watchpoint, this bit of the tag is flipped,
// so that the usual check fails. Code that knows about guards may still go ahead, provided that it
// keeps out of the bytes from `low` to `high`.
enum { GUARDED_TAG = 8 * PAGE_BYTES };
struct tlb_guard {
    uint16_t low, high;
};

// no_tag() gives a tag that matches no address of its slot, with or without that bit flipped.
enum { SLOTS_NEAR_ZERO = GUARDED_TAG / PAGE_BYTES * 2 };
static inline uint64_t no_tag(size_t slot) {
    return slot < SLOTS_NEAR_ZERO ? (slot + 4) * PAGE_BYTES : 0;
}

// A side holds the entries for one privilege level. A tag is the virtual address of the page if
// that kind of access may go straight to `bytes`.
struct tlb_side {
    uint64_t read_tags[TLB_ROOM], write_tags[TLB_ROOM];
    uint8_t *bytes[TLB_ROOM];
    struct page_frame *executable[TLB_ROOM]; // if the page of the read tag may be executed
    struct tlb_guard guards[TLB_ROOM];
};

enum { KERNEL_SIDE, USER_SIDE, SIDES };

// The entries that have held an address of one half since it was last flushed. An entry's number
// is SIDES times its slot, plus its side.
struct tlb_half {
    uint64_t generation; // grows at each flush
    size_t count;
    uint32_t *entries;
    bool *is_listed;
};

static inline unsigned half_of(uint64_t address) {
    return address >> 63;
}

// It must start as zeros.
struct tlb {
    struct tlb_side *side; // for the present privilege
    uint64_t mask;         // from a page to its slot
    uint64_t conflicts;    // entries that made way for another page, at this size
    struct tlb_half halves[HALVES];
    struct tlb_side sides[SIDES];
    uint32_t lists[HALVES][SIDES * TLB_ROOM];
    bool marks[HALVES][SIDES * TLB_ROOM];
};

static inline size_t tlb_slot(const struct tlb *tlb, uint64_t address) {
    return address / PAGE_BYTES & tlb->mask;
}

// The frame whose code may run at `address`, if the TLB knows, or NULL.
static inline struct page_frame *tlb_executable(const struct tlb *tlb, uint64_t address) {
    size_t slot = tlb_slot(tlb, address);
    return tlb->side->read_tags[slot] == page_floor(address) ? tlb->side->executable[slot] : NULL;
}

void tlb_start(struct tlb *tlb);
void tlb_flush(struct tlb *tlb, unsigned half);

// Maps the page of `address`, for the accesses in `rights`.
void tlb_enter(struct tlb *tlb, unsigned side, uint64_t address, struct page_frame *frame,
               unsigned rights);

// Drops a frame's entries for one half.
void tlb_evict(struct tlb *tlb, struct page_frame *frame, unsigned half);

// Whether conflicts have cost more than filling a larger TLB would.
bool tlb_is_crowded(const struct tlb *tlb);

// Only when both halves have just been flushed.
void tlb_grow(struct tlb *tlb);
