// Guest memory straight through the tree. A page is read where the store keeps it, and copied at
// its first write. So a commit costs the pages written, and a checkout copies nothing.
#pragma once

#include "vmm/memory/tree.h"

// The TLB keeps the two halves of the address space apart, as a kernel's outlives its processes'.
enum { LOWER_HALF, UPPER_HALF, HALVES };

enum { MANY_SLOTS = -1 };

struct frame_use {
    // The last TLB generations in which a frame was mapped, mapped for writing, and used as a page
    // table.
    uint64_t mapped_in, writable_in, table_in;
    int32_t slots[2]; // where it was mapped, unless the second is MANY_SLOTS
};

struct page_frame {
    uint64_t page;
    uint8_t *bytes;         // the store's, and then never to be written, unless `is_private`
    struct code_page *code; // blocks decoded from it
    struct translated_page *translated; // the translator's, for its present content
    unsigned changes;                   // how often a write has taken that away
    unsigned rest;                      // blocks to interpret before it gets that again

    struct frame_use uses[HALVES];
    bool is_private;
    bool is_dirty;       // private, and to be committed
    bool is_inner_table; // has ever been one below the top, for the upper half
};

// Frames lie in groups of neighbours, at the end of a radix tree. One without bytes is unused.
enum { GROUP_FRAMES = 16, DIRECTORY_LEVELS = 3, DIRECTORY_ENTRIES = 1 << 11 };

struct frames {
    struct store *store;
    store_id base;
    struct {
        struct page_frame **items;
        size_t count, capacity;
    } groups, dirty;
    struct {
        void **items;
        size_t count, capacity;
    } directories, spare, slabs; // the last two are host pages for copies
    size_t fresh_bytes;          // at the end of the last slab, which are still zeros
    void *top[DIRECTORY_ENTRIES];
};

void frames_free(struct frames *frames);

static inline size_t directory_index(uint64_t page, unsigned level) {
    page = page % TREE_PAGES / GROUP_FRAMES;
    for (unsigned below = 1; below < level; below++)
        page /= DIRECTORY_ENTRIES;
    return page % DIRECTORY_ENTRIES;
}

// NULL for a page that has not been used, and so is as the base has it.
static inline struct page_frame *frames_find(const struct frames *frames, uint64_t page) {
    void *const *middle = frames->top[directory_index(page, 3)];
    void *const *bottom = middle ? middle[directory_index(page, 2)] : NULL;
    struct page_frame *group = bottom ? bottom[directory_index(page, 1)] : NULL;
    return group && group[page % GROUP_FRAMES].bytes ? &group[page % GROUP_FRAMES] : NULL;
}

struct page_frame *frames_add(struct frames *frames, uint64_t page);

// A frame keeps its address for as long as `frames` lives.
static inline struct page_frame *frames_get(struct frames *frames, uint64_t page) {
    struct page_frame *frame = frames_find(frames, page);
    return frame ? frame : frames_add(frames, page);
}

void frames_visit(struct frames *frames, void (*visit)(struct page_frame *frame));

// Gives the frame bytes of its own, if it has none. With `tracked` they go into the next commit.
void frames_unshare(struct frames *frames, struct page_frame *frame, bool tracked);

// These move the bytes of frames, so the TLB must be flushed. A frame whose content they change
// loses its code.
store_id frames_commit(struct frames *frames);
void frames_checkout(struct frames *frames, store_id root);
void frames_discard(struct frames *frames, uint64_t first, uint64_t end);
