// A mirror is a writable copy of a tree (tree.h) in contiguous host memory. The kvm engine needs
// one, because KVM cannot run a guest on pages that are scattered through the store.
//
// The guest's memory is divided into chunks of 2 MiB. When a chunk is first used, it is copied into
// the next free frame, which is 2 MiB of host memory. Frames are allocated in groups called banks.
// So a new mirror costs nothing, however large its tree is.
//
// Invariant: a page that is not marked dirty equals the same page of the tree `base`.
#pragma once

#include "vmm/memory/index.h"
#include "vmm/memory/tree.h"

enum { CHUNK_PAGES = 512, BANK_FRAMES = 64, BANK_PAGES = BANK_FRAMES * CHUNK_PAGES };
#define CHUNK_BYTES (CHUNK_PAGES * PAGE_BYTES)
#define BANK_BYTES (BANK_FRAMES * CHUNK_BYTES)

struct frame {
    uint64_t chunk;
    uint8_t *bytes; // The frames of one bank are contiguous.
    bool any_dirty;
    uint64_t dirty[CHUNK_PAGES / 64];
};

struct mirror {
    struct store *store;
    store_id base;
    struct index frame_of_chunk;
    struct {
        struct frame *items;
        size_t count, capacity;
    } frames;
    struct {
        struct dirty_frame {
            uint64_t chunk;
            size_t frame;
        } * items;
        size_t count, capacity;
    } dirty;
    struct {
        struct page_change *items;
        size_t count, capacity;
    } changes;
};

void mirror_free(struct mirror *mirror);

// Returns the frame that holds `chunk`, after filling one if there is none. `dense` predicts that
// most of the chunk will be touched, so that a huge page is worth while.
size_t mirror_fill(struct mirror *mirror, uint64_t chunk, bool dense);

// Calls `visit` for the part of pages [first, end) in each filled frame, as offsets in the frame.
typedef void frame_visitor(void *context, size_t frame, size_t first, size_t end);
void mirror_each_frame(const struct mirror *mirror, uint64_t first, uint64_t end,
                       frame_visitor *visit, void *context);

void mirror_mark_dirty(struct mirror *mirror, size_t frame, size_t offset);
const uint8_t *mirror_read(const struct mirror *mirror, uint64_t page);

// Returns a page for writing. If `tracked` is false the page is not marked dirty, and the caller
// must put the old bytes back itself.
uint8_t *mirror_write(struct mirror *mirror, uint64_t page, bool tracked);

// Zeroes pages [first, end) and gives their memory back to the host.
void mirror_discard(struct mirror *mirror, uint64_t first, uint64_t end);

// Makes `base` a new tree that includes the dirty pages, and returns it without a new reference.
store_id mirror_commit(struct mirror *mirror);

// Makes the mirror equal `root`, copying only dirty pages and those in which the trees differ.
void mirror_checkout(struct mirror *mirror, store_id root);
