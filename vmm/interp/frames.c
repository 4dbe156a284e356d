#include "vmm/interp/frames.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { SLAB_BYTES = 2 << 20, SMALL_SLABS = 2 };

static uint32_t tag_of(uint64_t page) {
    return (uint32_t)(page * 0x9e3779b97f4a7c15 >> 32);
}

void frames_free(struct frames *frames) {
    for (size_t i = 0; i < frames->all.count; i++)
        free(frames->all.items[i]);
    for (size_t i = 0; i < frames->slabs.count; i++)
        munmap(frames->slabs.items[i], SLAB_BYTES);
    tree_release(frames->store, frames->base);
    index_free(&frames->by_page);
    free(frames->all.items);
    free(frames->dirty.items);
    free(frames->spare.items);
    free(frames->slabs.items);
}

struct page_frame *frames_find(const struct frames *frames, uint64_t page) {
    size_t probes = 0;
    for (uint32_t id; (id = index_next(&frames->by_page, tag_of(page), &probes));)
        if (frames->all.items[id - 1]->page == page)
            return frames->all.items[id - 1];
    return NULL;
}

struct page_frame *frames_get_slowly(struct frames *frames, uint64_t page) {
    struct page_frame *frame = frames_find(frames, page);
    if (frame)
        return frame;
    frame = allocate(sizeof *frame);
    frame->page = page;
    frame->bytes = (uint8_t *)tree_page(frames->store, frames->base, page);
    APPEND(frames->all, frame);
    index_insert(&frames->by_page, tag_of(page), (uint32_t)frames->all.count);
    return frame;
}

static uint8_t *take_spare(struct frames *frames) {
    if (!frames->spare.count) {
        uint8_t *slab = reserve(SLAB_BYTES);
        madvise(slab, SLAB_BYTES,
                frames->slabs.count < SMALL_SLABS ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
        APPEND(frames->slabs, slab);
        for (size_t offset = SLAB_BYTES; offset > 0; offset -= PAGE_BYTES)
            APPEND(frames->spare, slab + offset - PAGE_BYTES);
    }
    return frames->spare.items[--frames->spare.count];
}

void frames_unshare(struct frames *frames, struct page_frame *frame, bool tracked) {
    if (!frame->is_private)
        frame->bytes = memcpy(take_spare(frames), frame->bytes, PAGE_BYTES);
    if (tracked && !frame->is_dirty)
        APPEND(frames->dirty, frame);
    frame->is_private = true;
    frame->is_dirty |= tracked;
}

static void make_clean(struct frames *frames, struct page_frame *frame, const uint8_t *bytes) {
    if (frame->is_private)
        APPEND(frames->spare, frame->bytes);
    frame->is_private = frame->is_dirty = false;
    frame->bytes = (uint8_t *)bytes;
}

store_id frames_commit(struct frames *frames) {
    size_t count = frames->dirty.count;
    struct page_change *changes = allocate(count * sizeof *changes);
    for (size_t i = 0; i < count; i++)
        changes[i] =
            (struct page_change){frames->dirty.items[i]->page, frames->dirty.items[i]->bytes};
    sort_by_key(changes, count, sizeof *changes);
    tree_replace(frames->store, &frames->base,
                 tree_update(frames->store, frames->base, changes, count));
    free(changes);
    for (size_t i = 0; i < count; i++) {
        struct page_frame *frame = frames->dirty.items[i];
        make_clean(frames, frame, tree_page(frames->store, frames->base, frame->page));
    }
    frames->dirty.count = 0;
    return frames->base;
}

static void replace_content(void *frames, uint64_t page, const uint8_t *bytes) {
    struct page_frame *frame = frames_find(frames, page);
    if (!frame)
        return;
    if ((frame->code || frame->translated || frame->changes) &&
        memcmp(frame->bytes, bytes, PAGE_BYTES) != 0) {
        frame->code = NULL;
        frame->translated = NULL;
        frame->changes = frame->rest = 0;
    }
    make_clean(frames, frame, bytes);
}

// Makes pages [first, end) those of `root`, which must equal the base elsewhere, and takes it over.
static void rebase(struct frames *frames, store_id root, uint64_t first, uint64_t end) {
    size_t kept = 0;
    for (size_t i = 0; i < frames->dirty.count; i++) {
        struct page_frame *frame = frames->dirty.items[i];
        if (frame->page >= first && frame->page < end)
            replace_content(frames, frame->page, tree_page(frames->store, root, frame->page));
        else
            frames->dirty.items[kept++] = frame;
    }
    frames->dirty.count = kept;
    if (frames->all.count)
        tree_diff(frames->store, frames->base, root, first, end, replace_content, frames);
    tree_replace(frames->store, &frames->base, root);
}

void frames_checkout(struct frames *frames, store_id root) {
    rebase(frames, tree_retain(frames->store, root), 0, TREE_PAGES);
}

void frames_discard(struct frames *frames, uint64_t first, uint64_t end) {
    rebase(frames, tree_clear(frames->store, frames->base, first, end), first, end);
}
