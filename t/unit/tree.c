// The tree and its mirror against plain arrays, under seeded random operations.
#include <stdlib.h>
#include <string.h>

#include "t/unit/unit.h"
#include "vmm/base/random.h"
#include "vmm/engines/interp/frames.h"
#include "vmm/memory/mirror.h"
#include "vmm/memory/tree.h"

enum { PLACES = 48, SNAPSHOTS = 12, VALUES = 5, STEPS = 1500 };

// A page's content follows from one small value, so that equal pages are common. 0 is all zeros.
struct model {
    uint8_t values[PLACES];
};

struct world {
    uint64_t random;
    struct mirror mirror;
    struct model now, saved[SNAPSHOTS];
    store_id roots[SNAPSHOTS];
};

// Rising, in clusters that straddle the borders of nodes and chunks, up to the last page.
static uint64_t page_at(size_t place) {
    static const uint64_t starts[] = {0, 12, 508, 4092, (1 << 28) - 4, TREE_PAGES - 8};
    return starts[place / 8] + place % 8;
}

static void fill(uint8_t *page, uint8_t value) {
    memset(page, 0, PAGE_BYTES);
    page[value % 2 ? PAGE_BYTES - 1 : 0] = value;
}

static void assert_page(const uint8_t *page, uint8_t value) {
    uint8_t expected[PAGE_BYTES];
    fill(expected, value);
    assert_true(memcmp(page, expected, PAGE_BYTES) == 0);
}

static size_t draw(struct world *world, size_t limit) {
    return random_below(&world->random, limit);
}

static void write_page(struct world *world) {
    size_t place = draw(world, PLACES);
    world->now.values[place] = draw(world, VALUES);
    fill(mirror_write(&world->mirror, page_at(place), true), world->now.values[place]);
}

static void discard_pages(struct world *world) {
    size_t first = draw(world, PLACES), last = min64(first + draw(world, 12), PLACES - 1);
    mirror_discard(&world->mirror, page_at(first), page_at(last) + 1);
    memset(world->now.values + first, 0, last + 1 - first);
}

static void save(struct world *world, size_t slot, store_id root, struct model model) {
    struct store *store = world->mirror.store;
    tree_replace(store, &world->roots[slot], tree_retain(store, root));
    world->saved[slot] = model;
}

static void restore(struct world *world, size_t slot, bool into_fresh) {
    if (into_fresh) {
        mirror_free(&world->mirror);
        world->mirror = (struct mirror){.store = world->mirror.store};
    }
    mirror_checkout(&world->mirror, world->roots[slot]);
    world->now = world->saved[slot];
}

static void apply_difference(void *context, uint64_t page, const uint8_t *bytes) {
    size_t place = 0;
    while (place < PLACES && page_at(place) != page)
        place++;
    assert_true(place < PLACES);
    ((struct model *)context)->values[place] = bytes[0] | bytes[PAGE_BYTES - 1];
}

static void compare_snapshots(struct world *world, size_t a, size_t b, bool deduplicates) {
    struct store *store = world->mirror.store;
    bool equal = memcmp(&world->saved[a], &world->saved[b], sizeof(struct model)) == 0;
    assert_int_equal(
        hash_equal(tree_hash(store, world->roots[a]), tree_hash(store, world->roots[b])), equal);
    if (deduplicates)
        assert_int_equal(world->roots[a] == world->roots[b], equal);
    struct model patched = world->saved[a];
    tree_diff(store, world->roots[a], world->roots[b], 0, TREE_PAGES, apply_difference, &patched);
    assert_memory_equal(&patched, &world->saved[b], sizeof patched);
}

static void step(struct world *world, bool deduplicates) {
    size_t choice = draw(world, 20), slot = draw(world, SNAPSHOTS);
    if (choice < 10)
        write_page(world);
    else if (choice < 11)
        discard_pages(world);
    else if (choice < 15)
        save(world, slot, mirror_commit(&world->mirror), world->now);
    else if (choice < 19)
        restore(world, slot, choice == 18);
    else
        save(world, slot, 0, (struct model){0});
    for (size_t place = 0; place < PLACES; place++) {
        assert_page(mirror_read(&world->mirror, page_at(place)), world->now.values[place]);
        assert_page(tree_page(world->mirror.store, world->roots[slot], page_at(place)),
                    world->saved[slot].values[place]);
    }
    compare_snapshots(world, slot, draw(world, SNAPSHOTS), deduplicates);
    if (deduplicates)
        assert_true(store_stats(world->mirror.store).pages < VALUES);
}

static void assert_empty_and_destroy(struct store *store) {
    struct store_stats stats = store_stats(store);
    assert_int_equal(stats.pages + stats.nodes + stats.bytes, 0);
    store_destroy(store);
}

static void follow_model(bool deduplicates) {
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct store *store = store_create();
        struct world world = {.random = seed, .mirror.store = store};
        store_set_sharing(store, deduplicates ? SHARE_SUBTREES : SHARE_NOTHING);
        for (size_t i = 0; i < STEPS; i++)
            step(&world, deduplicates);
        mirror_free(&world.mirror);
        for (size_t slot = 0; slot < SNAPSHOTS; slot++)
            tree_release(store, world.roots[slot]);
        assert_empty_and_destroy(store);
    }
}

static void follows_the_model_and_ends_empty(void **unused) {
    (void)unused;
    follow_model(true);
}

static void does_so_without_deduplication(void **unused) {
    (void)unused;
    follow_model(false);
}

// Enough to grow the store's slabs and its index several times, and to empty them again.
static void holds_many_distinct_pages(void **unused) {
    (void)unused;
    enum { PAGES = 40000 };
    struct store *store = store_create();
    uint64_t page[PAGE_BYTES / 8] = {0};
    store_id root = 0;
    for (uint64_t i = 0; i < PAGES; i++) {
        page[0] = i + 1;
        tree_replace(store, &root,
                     tree_update(store, root, &(struct page_change){3 * i, (uint8_t *)page, 0}, 1));
    }
    assert_int_equal(store_stats(store).pages, PAGES);
    tree_replace(store, &root, tree_clear(store, root, 0, 3 * PAGES / 2));
    assert_int_equal(store_stats(store).pages, PAGES / 2);
    for (uint64_t i = 0; i < PAGES; i++)
        assert_int_equal(load64(tree_page(store, root, 3 * i)), i < PAGES / 2 ? 0 : i + 1);
    tree_release(store, root);
    assert_empty_and_destroy(store);
}

static void ignore_frame(struct frames *frames, struct page_frame *frame, bool loses_code) {
    (void)frames, (void)frame, (void)loses_code;
}

// Few snapshots are kept, so that many writes take their page out of the tree instead of copying
// it. Two working copies share the store, and so find each other's pages and nodes.
static void step_frames(struct world *world, struct frames *frames, struct model *now) {
    const size_t choice = draw(world, 24), place = draw(world, PLACES), slot = draw(world, 2);
    struct store *store = frames->store;
    if (choice < 12) {
        struct page_frame *frame = frames_get(frames, page_at(place));
        frames_unshare(frames, frame, true);
        fill(frame->bytes,
             now->values[place] = draw(world, 2) ? draw(world, VALUES) : place + VALUES);
    } else if (choice < 18) {
        const store_id root = frames_commit(frames);
        uint8_t pages[PLACES][PAGE_BYTES];
        struct page_change changes[PLACES];
        for (size_t i = 0; i < PLACES; i++) {
            fill(pages[i], now->values[i]);
            changes[i] = (struct page_change){page_at(i), pages[i], 0};
        }
        const store_id afresh = tree_update(store, 0, changes, PLACES);
        assert_true(hash_equal(tree_hash(store, root), tree_hash(store, afresh)));
        tree_release(store, afresh);
        if (choice == 17)
            save(world, slot, root, *now);
    } else if (choice < 19) {
        frames_checkout(frames, world->roots[slot]);
        *now = world->saved[slot];
    } else if (choice < 20) {
        frames_discard(frames, page_at(place), page_at(place) + 1);
        now->values[place] = 0;
    } else {
        const uint64_t bytes = store_stats(store).bytes,
                       freed = store_weigh(store, TREE_LEVELS, &world->roots[slot], 1).bytes;
        save(world, slot, 0, (struct model){0});
        assert_int_equal(store_stats(store).bytes, bytes - freed);
    }
    for (size_t i = 0; i < PLACES; i++) {
        assert_page(frames_get(frames, page_at(i))->bytes, now->values[i]);
        assert_page(tree_page(store, world->roots[slot], page_at(i)), world->saved[slot].values[i]);
    }
}

static void working_copies_follow_the_model(void **unused) {
    (void)unused;
    for (enum sharing sharing = SHARE_SUBTREES; sharing <= SHARE_NOTHING; sharing++) {
        struct store *store = store_create();
        struct world world = {.random = sharing + 1, .mirror.store = store};
        struct frames copies[2] = {{.store = store, .revoke = ignore_frame},
                                   {.store = store, .revoke = ignore_frame}};
        struct model now[2] = {0};
        store_set_sharing(store, sharing);
        for (size_t i = 0; i < STEPS; i++) {
            const size_t which = draw(&world, 4) == 0;
            step_frames(&world, &copies[which], &now[which]);
        }
        for (size_t i = 0; i < 2; i++) {
            frames_free(&copies[i]);
            tree_release(store, world.roots[i]);
        }
        assert_empty_and_destroy(store);
    }
}

static void sorts_long_lists(void **unused) {
    (void)unused;
    enum { MOST = 700 };
    uint64_t random = 1, ours[MOST][3], expected[MOST][3];
    for (unsigned bits = 1; bits < 64; bits += 5) {
        const size_t count = random_below(&random, MOST);
        for (size_t i = 0; i < count; i++)
            ours[i][0] = ours[i][1] = ours[i][2] = random_below(&random, UINT64_C(1) << bits) * 3;
        memcpy(expected, ours, count * sizeof *ours);
        qsort(expected, count, sizeof *expected, compare_keys);
        sort_by_key(ours, count, sizeof *ours);
        assert_memory_equal(ours, expected, count * sizeof *ours);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(follows_the_model_and_ends_empty),
                                       cmocka_unit_test(does_so_without_deduplication),
                                       cmocka_unit_test(holds_many_distinct_pages),
                                       cmocka_unit_test(working_copies_follow_the_model),
                                       cmocka_unit_test(sorts_long_lists)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
