// The software memory-management unit turns the guest's linear addresses into pointers to host
// memory, and caches the results in a TLB (tlb.h).
//
// A real TLB can hold stale entries, so flushing it at a snapshot could change the run. This one is
// coherent: it always gives what a fresh walk of the page tables would give. So it can be flushed
// at any moment, and the guest cannot tell.
#pragma once

#include "vmm/engines/interp/blocks.h"
#include "vmm/engines/interp/tlb.h"

// It is large and must start as zeros, so it belongs in memory from reserve().
struct mmu {
    struct code_cache code;
    struct frames frames;
    struct tlb tlb;
};

struct interp;

void mmu_start(struct mmu *mmu, struct store *store);

// Empties the TLB, and ends the block in progress.
void mmu_flush(struct interp *cpu);

// Loads CR3.
void mmu_switch(struct interp *cpu, uint64_t cr3);

// Notes that TLB entries for this half of the address space were derived from the page table in
// this frame, so that a write to it must flush them.
void mmu_use_as_table(struct mmu *mmu, struct page_frame *table, unsigned half);

// Switches to the TLB entries for the present privilege level. Call it when that has changed.
void mmu_select(struct interp *cpu);

// The frame that holds the code at `address`. Faults if there is none.
struct page_frame *mmu_fetch(struct interp *cpu, uint64_t address);

// Puts the page of `address` into the TLB for an access with this RIGHT_ bit, if that neither shows
// to the guest nor takes anything from a mapping that is in use. Returns whether it is there.
bool mmu_refill(struct interp *cpu, uint64_t address, unsigned right);

// Whether making a frame a page table would take a mapping away.
bool mmu_maps_for_writing(const struct mmu *mmu, const struct page_frame *frame);

// Whether the TLB's entries depend on this frame as a page table.
bool mmu_is_table(const struct mmu *mmu, const struct page_frame *frame);

// Drops a frame's entries from the TLB.
void mmu_unmap(struct mmu *mmu, struct page_frame *frame);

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
