// Guest memory straight through the tree. A page is read where the store keeps it, and copied at
// its first write. So a commit costs the pages written, and a checkout copies nothing.
#pragma once

#include "vmm/memory/index.h"
#include "vmm/memory/tree.h"

// The TLB keeps the two halves of the address space apart, as a kernel's outlives its processes'.
enum { LOWER_HALF, UPPER_HALF, HALVES };

struct frame_use {
    // The last TLB generations in which a frame was mapped, mapped for writing, and used as a page
    // table.
    uint64_t mapped_in, writable_in, table_in;
    int tlb_slot; // where it was mapped, or -1 if in several places
};

struct page_frame {
    uint64_t page;
    uint8_t *bytes; // the store's, and then never to be written, unless `is_private`
    bool is_private;
    bool is_dirty;                      // private, and to be committed
    struct code_page *code;             // blocks decoded from it
    struct translated_page *translated; // the translator's, for its present content
    unsigned changes;                   // how often a write has taken that away
    unsigned rest;                      // blocks to interpret before it gets that again

    struct frame_use uses[HALVES];
    bool is_inner_table; // has ever been one below the top, for the upper half
};

enum { RECENT_FRAMES = 1 << 14 };

struct frames {
    struct store *store;
    store_id base;
    struct index by_page;
    struct page_frame *recent[RECENT_FRAMES]; // by the low bits of the page
    struct frame_list {
        struct page_frame **items;
        size_t count, capacity;
    } all, dirty;
    struct {
        uint8_t **items;
        size_t count, capacity;
    } spare, slabs; // host pages for copies
};

void frames_free(struct frames *frames);

// A frame keeps its address for as long as `frames` lives.
struct page_frame *frames_get_slowly(struct frames *frames, uint64_t page);

static inline struct page_frame *frames_get(struct frames *frames, uint64_t page) {
    struct page_frame **recent = &frames->recent[page % RECENT_FRAMES];
    return *recent && (*recent)->page == page ? *recent
                                              : (*recent = frames_get_slowly(frames, page));
}

// NULL for a page that has not been used, and so is as the base has it.
struct page_frame *frames_find(const struct frames *frames, uint64_t page);

// Gives the frame bytes of its own, if it has none.
void frames_unshare(struct frames *frames, struct page_frame *frame, bool tracked);

// These move the bytes of frames, so the TLB must be flushed. A frame whose content they change
// loses its code.
store_id frames_commit(struct frames *frames);
void frames_checkout(struct frames *frames, store_id root);
void frames_discard(struct frames *frames, uint64_t first, uint64_t end);
