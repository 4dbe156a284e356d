#include "vmm/memory/mirror.h"

#include "vmm/base/allocate.h"
#include "vmm/base/error.h"

#include <stdlib.h>
#include <sys/mman.h>

#define NO_FRAME SIZE_MAX

static uint32_t tag_of(uint64_t chunk) {
    return (uint32_t)(chunk * 0x9e3779b97f4a7c15 >> 32);
}

void mirror_free(struct mirror *mirror) {
    for (size_t frame = 0; frame < mirror->frames.count; frame += BANK_FRAMES)
        munmap(mirror->frames.items[frame].bytes, BANK_BYTES);
    tree_release(mirror->store, mirror->base);
    index_free(&mirror->frame_of_chunk);
    free(mirror->frames.items);
    free(mirror->dirty.items);
    free(mirror->changes.items);
}

static size_t find_frame(const struct mirror *mirror, uint64_t chunk) {
    size_t probes = 0;
    for (uint32_t id; (id = index_next(&mirror->frame_of_chunk, tag_of(chunk), &probes));)
        if (mirror->frames.items[id - 1].chunk == chunk)
            return id - 1;
    return NO_FRAME;
}

static void copy_into_frame(void *frame_bytes, uint64_t page, const uint8_t *bytes) {
    memcpy((uint8_t *)frame_bytes + page % CHUNK_PAGES * PAGE_BYTES, bytes, PAGE_BYTES);
}

static uint8_t *next_frame_bytes(const struct mirror *mirror) {
    size_t count = mirror->frames.count;
    if (count % BANK_FRAMES)
        return mirror->frames.items[count - 1].bytes + CHUNK_BYTES;
    uint8_t *bank = reserve(BANK_BYTES);
    madvise(bank, BANK_BYTES, MADV_NOHUGEPAGE); // a sparse guest must stay sparse
    madvise(bank, BANK_BYTES, MADV_DONTFORK);   // a script's os.execute must not copy the guest
    return bank;
}

size_t mirror_fill(struct mirror *mirror, uint64_t chunk, bool dense) {
    size_t frame = find_frame(mirror, chunk);
    if (frame != NO_FRAME)
        return frame;
    uint8_t *bytes = next_frame_bytes(mirror);
    if (dense)
        madvise(bytes, CHUNK_BYTES, MADV_HUGEPAGE);
    tree_diff(mirror->store, 0, mirror->base, chunk * CHUNK_PAGES, (chunk + 1) * CHUNK_PAGES,
              copy_into_frame, bytes);
    APPEND(mirror->frames, (struct frame){.chunk = chunk, .bytes = bytes});
    index_insert(&mirror->frame_of_chunk, tag_of(chunk), (uint32_t)mirror->frames.count);
    return mirror->frames.count - 1;
}

void mirror_each_frame(const struct mirror *mirror, uint64_t first, uint64_t end,
                       frame_visitor *visit, void *context) {
    // A reservation may span terabytes, so walk whichever is shorter: the range or the frames.
    uint64_t chunks = (end + CHUNK_PAGES - 1) / CHUNK_PAGES - first / CHUNK_PAGES;
    bool by_chunk = chunks < mirror->frames.count;
    for (size_t i = 0; i < (by_chunk ? chunks : mirror->frames.count); i++) {
        size_t frame = by_chunk ? find_frame(mirror, first / CHUNK_PAGES + i) : i;
        if (frame == NO_FRAME)
            continue;
        uint64_t base = mirror->frames.items[frame].chunk * CHUNK_PAGES;
        uint64_t from = max64(first, base), to = min64(end, base + CHUNK_PAGES);
        if (from < to)
            visit(context, frame, from - base, to - base);
    }
}

void mirror_mark_dirty(struct mirror *mirror, size_t frame, size_t offset) {
    struct frame *marked = &mirror->frames.items[frame];
    if (!marked->any_dirty)
        APPEND(mirror->dirty, (struct dirty_frame){marked->chunk, frame});
    marked->any_dirty = true;
    marked->dirty[offset / 64] |= UINT64_C(1) << offset % 64;
}

const uint8_t *mirror_read(const struct mirror *mirror, uint64_t page) {
    size_t frame = find_frame(mirror, page / CHUNK_PAGES);
    if (frame == NO_FRAME)
        return tree_page(mirror->store, mirror->base, page);
    return mirror->frames.items[frame].bytes + page % CHUNK_PAGES * PAGE_BYTES;
}

uint8_t *mirror_write(struct mirror *mirror, uint64_t page, bool tracked) {
    size_t frame = mirror_fill(mirror, page / CHUNK_PAGES, false);
    if (tracked)
        mirror_mark_dirty(mirror, frame, page % CHUNK_PAGES);
    return mirror->frames.items[frame].bytes + page % CHUNK_PAGES * PAGE_BYTES;
}

static void discard_in_frame(void *context, size_t frame, size_t first, size_t end) {
    struct frame *cleared = &((struct mirror *)context)->frames.items[frame];
    if (madvise(cleared->bytes + first * PAGE_BYTES, (end - first) * PAGE_BYTES, MADV_DONTNEED))
        fatal_errno("cannot free guest memory");
    for (size_t offset = first; offset < end; offset++)
        cleared->dirty[offset / 64] &= ~(UINT64_C(1) << offset % 64);
}

void mirror_discard(struct mirror *mirror, uint64_t first, uint64_t end) {
    mirror_each_frame(mirror, first, end, discard_in_frame, mirror);
    tree_replace(mirror->store, &mirror->base, tree_clear(mirror->store, mirror->base, first, end));
}

// Moves the dirty marks into `changes`, in page order.
static void collect_changes(struct mirror *mirror) {
    sort_by_key(mirror->dirty.items, mirror->dirty.count, sizeof *mirror->dirty.items);
    mirror->changes.count = 0;
    for (size_t i = 0; i < mirror->dirty.count; i++) {
        struct frame *frame = &mirror->frames.items[mirror->dirty.items[i].frame];
        frame->any_dirty = false;
        for (size_t word = 0; word < COUNT_OF(frame->dirty); word++)
            for (; frame->dirty[word]; frame->dirty[word] &= frame->dirty[word] - 1) {
                size_t offset = word * 64 + __builtin_ctzll(frame->dirty[word]);
                APPEND(mirror->changes,
                       (struct page_change){frame->chunk * CHUNK_PAGES + offset,
                                            frame->bytes + offset * PAGE_BYTES, 0});
            }
    }
    mirror->dirty.count = 0;
}

store_id mirror_commit(struct mirror *mirror) {
    collect_changes(mirror);
    tree_replace(
        mirror->store, &mirror->base,
        tree_update(mirror->store, mirror->base, mirror->changes.items, mirror->changes.count));
    return mirror->base;
}

static void mark_if_filled(void *context, uint64_t page, const uint8_t *bytes) {
    (void)bytes;
    size_t frame = find_frame(context, page / CHUNK_PAGES);
    if (frame != NO_FRAME)
        mirror_mark_dirty(context, frame, page % CHUNK_PAGES);
}

void mirror_checkout(struct mirror *mirror, store_id root) {
    if (mirror->frames.count)
        tree_diff(mirror->store, mirror->base, root, 0, TREE_PAGES, mark_if_filled, mirror);
    collect_changes(mirror);
    for (size_t i = 0; i < mirror->changes.count; i++) {
        struct page_change change = mirror->changes.items[i];
        memcpy((uint8_t *)change.bytes, tree_page(mirror->store, root, change.page), PAGE_BYTES);
    }
    tree_replace(mirror->store, &mirror->base, tree_retain(mirror->store, root));
}
