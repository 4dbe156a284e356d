// From linear addresses to bytes. The TLB is coherent: it always gives what a fresh walk of the
// page tables would, so it can be flushed at any moment and the guest cannot tell.
#pragma once

#include "vmm/interp/blocks.h"
#include "vmm/interp/frames.h"

enum { TLB_ENTRIES = 16384 };

// A tag that is not near any address that belongs in this slot.
static inline uint64_t no_tag(size_t slot) {
    return (slot + 4) * PAGE_BYTES;
}

// A tag is the address of the page, if that kind of access may go straight to `bytes`.
struct tlb_entry {
    uint64_t read_tag, write_tag;
    uint8_t *bytes;
    struct page_frame *executable; // if the page of `read_tag` may be executed
};

// Where only a watchpoint forbids that, the tag has this bit flipped, and so is again not near any
// address of the slot. An access that knows of this may go on if it keeps out of the guard's bytes.
enum { GUARDED_TAG = 8 * PAGE_BYTES };
struct tlb_guard {
    uint16_t low, high;
};

// The entries that have held an address of one half since it was last flushed.
struct tlb_half {
    uint64_t generation; // grows at each flush
    size_t count;
    uint16_t slots[2 * TLB_ENTRIES];
    bool is_listed[2 * TLB_ENTRIES];
};

static inline unsigned half_of(uint64_t address) {
    return address >> 63;
}

struct mmu {
    struct tlb_entry *tlb;                     // the half of `entries` for the present privilege
    struct tlb_entry entries[2 * TLB_ENTRIES]; // the kernel's, then the user's
    struct tlb_guard guards[2 * TLB_ENTRIES];
    struct tlb_half halves[HALVES];
    struct frames frames;
    struct code_cache code;
};

struct interp;

void mmu_start(struct mmu *mmu, struct store *store);
void mmu_flush(struct interp *cpu);

// Loads CR3.
void mmu_switch(struct interp *cpu, uint64_t cr3);

// Entries for this half of the addresses now depend on the frame.
void mmu_use_as_table(struct mmu *mmu, struct page_frame *table, unsigned half);

// After a change of privilege level.
void mmu_select(struct interp *cpu);

// The frame that holds the code at `address`. Faults if there is none.
struct page_frame *mmu_fetch(struct interp *cpu, uint64_t address);

// Sends all writes to a frame through mmu_prepare_write(), until it is mapped for writing again.
void mmu_protect(struct mmu *mmu, struct page_frame *frame);

// Drops the blocks of a frame if they came from any of these bytes, and its translations in any
// case.
void mmu_forget_code(struct interp *cpu, struct page_frame *frame, size_t offset, size_t size);

// Makes a frame ready for a write to these bytes by anyone, and returns its page.
uint8_t *mmu_prepare_write(struct interp *cpu, struct page_frame *frame, size_t offset,
                           size_t size);

// Gives a frame bytes of its own, so that they can be changed.
void mmu_unshare(struct mmu *mmu, struct page_frame *frame);

// The CPU's own accesses to descriptor tables and kernel stacks, which have ring 0's rights.
uint64_t load_system(struct interp *cpu, uint64_t address, unsigned size);
void store_system(struct interp *cpu, uint64_t address, const void *bytes, size_t size);
