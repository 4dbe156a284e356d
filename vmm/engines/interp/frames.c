#include "vmm/engines/interp/frames.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { SLAB_BYTES = 2 << 20, SMALL_SLABS = 2 };

static void drop_slabs(struct frames *frames) {
    for (size_t i = 0; i < frames->slabs.count; i++)
        munmap(frames->slabs.items[i], SLAB_BYTES);
    frames->slabs.count = frames->spare.count = frames->fresh_bytes = 0;
}

void frames_free(struct frames *frames) {
    for (size_t i = 0; i < frames->groups.count; i++)
        free(frames->groups.items[i]);
    for (size_t i = 0; i < frames->directories.count; i++)
        free(frames->directories.items[i]);
    drop_slabs(frames);
    tree_release(frames->store, frames->base);
    free(frames->groups.items);
    free(frames->directories.items);
    free(frames->dirty.items);
    free(frames->spare.items);
    free(frames->slabs.items);
}

struct page_frame *frames_add(struct frames *frames, uint64_t page) {
    void **link = &frames->top[directory_index(page, DIRECTORY_LEVELS)];
    for (unsigned level = DIRECTORY_LEVELS - 1; level > 0; level--) {
        if (!*link)
            APPEND(frames->directories, *link = allocate(sizeof frames->top));
        link = (void **)*link + directory_index(page, level);
    }
    if (!*link)
        APPEND(frames->groups, *link = allocate(GROUP_FRAMES * sizeof(struct page_frame)));
    struct page_frame *frame = (struct page_frame *)*link + page % GROUP_FRAMES;
    frame->page = page % TREE_PAGES;
    frame->bytes = (uint8_t *)tree_page(frames->store, frames->base, page);
    return frame;
}

void frames_visit(struct frames *frames, void (*visit)(struct page_frame *frame)) {
    for (size_t i = 0; i < frames->groups.count * GROUP_FRAMES; i++)
        visit(&frames->groups.items[i / GROUP_FRAMES][i % GROUP_FRAMES]);
}

static uint8_t *take_fresh(struct frames *frames) {
    if (!frames->fresh_bytes) {
        uint8_t *slab = reserve(SLAB_BYTES);
        madvise(slab, SLAB_BYTES,
                frames->slabs.count < SMALL_SLABS ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
        APPEND(frames->slabs, slab);
        frames->fresh_bytes = SLAB_BYTES;
    }
    uint8_t *end = (uint8_t *)frames->slabs.items[frames->slabs.count - 1] + SLAB_BYTES;
    frames->fresh_bytes -= PAGE_BYTES;
    return end - frames->fresh_bytes - PAGE_BYTES;
}

static uint8_t *copy_page(struct frames *frames, const uint8_t *bytes) {
    if (frames->spare.count)
        return memcpy(frames->spare.items[--frames->spare.count], bytes, PAGE_BYTES);
    uint8_t *fresh = take_fresh(frames);
    return bytes == store_page(frames->store, 0) ? fresh : memcpy(fresh, bytes, PAGE_BYTES);
}

void frames_unshare(struct frames *frames, struct page_frame *frame, bool tracked) {
    if (!frame->is_private)
        frame->bytes = copy_page(frames, frame->bytes);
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

// Pages for copies are kept for the next run, but not those of the first: loading takes far more.
static void drop_idle_slabs(struct frames *frames) {
    if (frames->spare.count * PAGE_BYTES + frames->fresh_bytes == frames->slabs.count * SLAB_BYTES)
        drop_slabs(frames);
}

store_id frames_commit(struct frames *frames) {
    bool is_first = !frames->base;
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
    if (is_first)
        drop_idle_slabs(frames);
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
    if (frames->groups.count)
        tree_diff(frames->store, frames->base, root, first, end, replace_content, frames);
    tree_replace(frames->store, &frames->base, root);
}

void frames_checkout(struct frames *frames, store_id root) {
    bool is_first = !frames->base;
    rebase(frames, tree_retain(frames->store, root), 0, TREE_PAGES);
    if (is_first)
        drop_idle_slabs(frames);
}

void frames_discard(struct frames *frames, uint64_t first, uint64_t end) {
    rebase(frames, tree_clear(frames->store, frames->base, first, end), first, end);
}
