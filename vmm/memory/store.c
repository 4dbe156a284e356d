// Pages and nodes are kept in two pools. A pool allocates its items in slabs, and an id is the
// position of an item among them. A hash table, the index, finds an item by its content.
#include "vmm/memory/store.h"

#include "vmm/base/allocate.h"
#include "vmm/memory/index.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { SLAB_ITEMS = 1 << 15, NODE_BYTES = FANOUT * sizeof(store_id), MAX_UNFILED = 32 };

struct label {
    struct hash hash; // It is zero in a node that has not been hashed yet.
    uint32_t tag;     // The item's key in the index.
    uint8_t level;
    bool has_digest;
};

// Items never move.
struct slab {
    uint8_t *items;
    struct label *labels;
    struct digest *digests; // NULL until one is asked for
};

struct pool {
    size_t item_bytes;
    struct {
        struct slab *items;
        size_t count, capacity;
    } slabs;
    struct {
        store_id *items;
        size_t count, capacity;
    } unused;
    // The reference counts have an array of their own, because copying a node touches the counts of
    // all its children, and neighbouring counts then share a cache line.
    uint32_t *references;
    size_t reference_capacity;
    store_id highest;
    struct index index;
    // New items wait here while their slots in the index are prefetched. pool_file() enters them
    // into the index, and must be called before the index is used.
    struct index_entry unfiled[MAX_UNFILED];
    size_t unfiled_count;
};

struct store {
    struct pool pages, nodes;
    size_t draft_count;
    enum sharing sharing;
    struct store_work work;
};

static const _Alignas(64) store_id zeros[PAGE_BYTES / sizeof(store_id)];

static uint8_t *item_of(const struct pool *pool, store_id id) {
    return pool->slabs.items[id / SLAB_ITEMS].items + id % SLAB_ITEMS * pool->item_bytes;
}

static struct label *label_of(const struct pool *pool, store_id id) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a pool with an item in use is not empty
    return &pool->slabs.items[id / SLAB_ITEMS].labels[id % SLAB_ITEMS];
}

static uint32_t *references_of(const struct pool *pool, store_id id) {
    return &pool->references[id];
}

static struct pool *pool_for(struct store *store, unsigned level) {
    return level ? &store->nodes : &store->pages;
}

static uint64_t pool_count(const struct pool *pool) {
    return pool->highest - pool->unused.count;
}

static void pool_add_slab(struct pool *pool) {
    size_t size = SLAB_ITEMS * pool->item_bytes, small = pool->slabs.count ? 0 : 2 << 20;
    struct slab slab = {reserve(size), allocate(SLAB_ITEMS * sizeof(struct label)), NULL};
    // Huge pages make a growing store several times faster; a small one is better off without.
    madvise(slab.items + small, size - small, MADV_HUGEPAGE);
    APPEND(pool->slabs, slab);
    pool->references = grow(pool->references, &pool->reference_capacity,
                            pool->slabs.count * SLAB_ITEMS, sizeof *pool->references);
}

static void pool_empty(struct pool *pool) {
    for (size_t i = 0; i < pool->slabs.count; i++) {
        munmap(pool->slabs.items[i].items, SLAB_ITEMS * pool->item_bytes);
        free(pool->slabs.items[i].labels);
        free(pool->slabs.items[i].digests);
    }
    free(pool->slabs.items);
    free(pool->references);
    free(pool->unused.items);
    index_free(&pool->index);
    *pool = (struct pool){.item_bytes = pool->item_bytes};
}

static store_id pool_take_id(struct pool *pool) {
    if (pool->unused.count)
        return pool->unused.items[--pool->unused.count];
    assert(pool->highest < UINT32_MAX);
    if (++pool->highest / SLAB_ITEMS == pool->slabs.count)
        pool_add_slab(pool);
    return pool->highest;
}

static void pool_file(struct pool *pool) {
    for (size_t i = 0; i < pool->unfiled_count; i++)
        index_insert(&pool->index, pool->unfiled[i].tag, pool->unfiled[i].id);
    pool->unfiled_count = 0;
}

static store_id pool_find(struct pool *pool, const void *bytes, const struct label *label) {
    pool_file(pool);
    size_t probes = 0;
    for (store_id id; (id = index_next(&pool->index, label->tag, &probes));)
        if (label_of(pool, id)->level == label->level &&
            memcmp(item_of(pool, id), bytes, pool->item_bytes) == 0)
            return id;
    return 0;
}

static void pool_give_back(struct pool *pool, store_id id) {
    APPEND(pool->unused, id);
    if (pool->slabs.count > 1 && pool_count(pool) == 0)
        pool_empty(pool);
}

// Each item also has a label, a count, and two slots of the index.
static uint64_t pool_bytes(const struct pool *pool, uint64_t items) {
    return items * (pool->item_bytes + sizeof(struct label) + sizeof(uint32_t) +
                    2 * sizeof(struct index_entry));
}

// Makes an item of an id whose bytes are in place.
static store_id pool_add(struct pool *pool, store_id id, const struct label *label, bool indexed) {
    *label_of(pool, id) = *label;
    *references_of(pool, id) = 1;
    if (pool->unfiled_count == MAX_UNFILED)
        pool_file(pool);
    if (indexed) {
        index_prefetch(&pool->index, label->tag);
        pool->unfiled[pool->unfiled_count++] = (struct index_entry){label->tag, id};
    }
    return id;
}

static void pool_unfile(struct pool *pool, store_id id) {
    pool_file(pool);
    index_remove(&pool->index, label_of(pool, id)->tag, id);
}

struct store *store_create(void) {
    struct store *store = allocate(sizeof *store);
    store->pages.item_bytes = PAGE_BYTES;
    store->nodes.item_bytes = NODE_BYTES;
    return store;
}

void store_destroy(struct store *store) {
    pool_empty(&store->pages);
    pool_empty(&store->nodes);
    free(store);
}

static struct store_stats stats_of(const struct store *store, uint64_t pages, uint64_t nodes) {
    return (struct store_stats){
        pages, nodes, pool_bytes(&store->pages, pages) + pool_bytes(&store->nodes, nodes)};
}

struct store_stats store_stats(const struct store *store) {
    return stats_of(store, pool_count(&store->pages) - store->draft_count,
                    pool_count(&store->nodes));
}

struct store_work *store_work(struct store *store) {
    return &store->work;
}

enum sharing store_sharing(const struct store *store) {
    return store->sharing;
}

void store_set_sharing(struct store *store, enum sharing sharing) {
    store->sharing = sharing;
}

store_id store_draft(struct store *store, const uint8_t *bytes) {
    const bool is_zeroed = store->pages.unused.count == 0;
    const store_id id = pool_take_id(&store->pages);
    if (!is_zeroed || bytes != (const uint8_t *)zeros)
        memcpy(item_of(&store->pages, id), bytes, PAGE_BYTES);
    label_of(&store->pages, id)->hash = (struct hash){0};
    store->draft_count++;
    return id;
}

void store_drop_draft(struct store *store, store_id draft) {
    store->draft_count--;
    pool_give_back(&store->pages, draft);
}

void store_expect_page(const struct store *store, struct hash hash) {
    index_prefetch(&store->pages.index, (uint32_t)hash.low);
}

static store_id find_page(struct store *store, const uint8_t *bytes, const struct label *label,
                          store_id likely) {
    if (store->sharing != SHARE_NOTHING)
        return pool_find(&store->pages, bytes, label);
    return memcmp(store_page(store, likely), bytes, PAGE_BYTES) == 0 ? likely : 0;
}

store_id store_add_page(struct store *store, const uint8_t *bytes, struct hash hash, store_id draft,
                        store_id likely) {
    const struct label label = {.hash = hash, .tag = (uint32_t)hash.low};
    const bool is_zero = hash_equal(hash, (struct hash){0});
    store_id id = is_zero ? 0 : find_page(store, bytes, &label, likely);
    if (id || is_zero) {
        if (draft)
            store_drop_draft(store, draft);
        return store_retain(store, 0, id);
    }
    id = draft ? draft : store_draft(store, bytes);
    store->draft_count--;
    store->work.new_pages++;
    store->work.new_bytes += pool_bytes(&store->pages, 1);
    return pool_add(&store->pages, id, &label, store->sharing != SHARE_NOTHING);
}

bool store_is_unshared(struct store *store, unsigned level, store_id id) {
    return id && *references_of(pool_for(store, level), id) == 1;
}

// The parent stays in the index under the tag of its old content. That does no harm, because a
// search compares the content too.
void store_take_page(struct store *store, const store_id *path, unsigned levels, unsigned slot) {
    for (unsigned level = 1; level <= levels; level++) {
        struct label *label = label_of(&store->nodes, path[level]);
        label->hash = (struct hash){0};
        label->has_digest = false;
    }
    ((store_id *)item_of(&store->nodes, path[1]))[slot] = 0;
    pool_unfile(&store->pages, path[0]);
    store->draft_count++;
}

// It only has to spread nodes over the index, which compares their content too.
static uint32_t tag_of_node(unsigned level, const store_id children[FANOUT]) {
    uint64_t sum = level, factor = 0x9e3779b97f4a7c15;
    for (unsigned i = 0; i < FANOUT; i += 2, factor += 0xc2b2ae3d27d4eb4e)
        sum += load64(children + i) * factor;
    return (sum ^ sum >> 32) * 0xd6e8feb86659fd93 >> 32;
}

// If the caller's reference to a child is the only one, no node has that child yet. Then the new
// node cannot be a duplicate, and the search for one can be skipped.
static bool has_unshared_child(const struct pool *below, const store_id children[FANOUT],
                               uint64_t among) {
    for (; among; among &= among - 1)
        if (*references_of(below, children[__builtin_ctzll(among)]) == 1)
            return true;
    return false;
}

store_id store_add_node(struct store *store, unsigned level, const store_id children[FANOUT],
                        uint64_t given) {
    const struct pool *below = pool_for(store, level - 1);
    const uint64_t present = store_unlike(children, zeros);
    if (!present)
        return 0;
    const struct label label = {.tag = tag_of_node(level, children), .level = level};
    const bool is_indexed = store->sharing == SHARE_SUBTREES,
               may_exist = is_indexed && !has_unshared_child(below, children, present & given);
    store_id id = may_exist ? pool_find(&store->nodes, children, &label) : 0;
    if (id) { // It holds the children too, so none is freed.
        for (uint64_t left = present & given; left; left &= left - 1)
            --*references_of(below, children[__builtin_ctzll(left)]);
        store->work.found_nodes++;
        return store_retain(store, level, id);
    }
    for (uint64_t left = present & ~given; left; left &= left - 1)
        ++*references_of(below, children[__builtin_ctzll(left)]);
    id = pool_take_id(&store->nodes);
    memcpy(item_of(&store->nodes, id), children, NODE_BYTES);
    store->work.new_nodes++;
    store->work.new_bytes += pool_bytes(&store->nodes, 1);
    return pool_add(&store->nodes, id, &label, is_indexed);
}

store_id store_retain(struct store *store, unsigned level, store_id id) {
    if (id)
        ++*references_of(pool_for(store, level), id);
    return id;
}

// The counts of the children are lowered in one loop, since few of them reach 0.
static void free_item(struct store *store, unsigned level, store_id id) {
    struct pool *pool = pool_for(store, level);
    index_prefetch(&pool->index, label_of(pool, id)->tag);
    if (level) {
        const struct pool *below = pool_for(store, level - 1);
        const store_id *children = store_children(store, id);
        uint64_t freed = 0;
        for (uint64_t left = store_unlike(children, zeros); left; left &= left - 1)
            freed |= --*references_of(below, children[__builtin_ctzll(left)]) ? 0 : left & -left;
        for (; freed; freed &= freed - 1)
            free_item(store, level - 1, children[__builtin_ctzll(freed)]);
    }
    pool_unfile(pool, id);
    pool_give_back(pool, id);
}

void store_release(struct store *store, unsigned level, store_id id) {
    if (!id)
        return;
    uint32_t *references = references_of(pool_for(store, level), id);
    assert(*references > 0);
    if (--*references == 0)
        free_item(store, level, id);
}

// Adds `step` to the counts that a release would lower. Where one passes through 0, the item is
// counted and its children are visited. So a step of 1 undoes one of -1.
static void rehearse(struct store *store, unsigned level, store_id id, int step,
                     uint64_t freed[2]) {
    if (!id)
        return;
    uint32_t *references = references_of(pool_for(store, level), id);
    *references += step;
    if (*references != (step > 0))
        return;
    freed[level > 0] += step < 0;
    for (unsigned i = 0; level && i < FANOUT; i++)
        rehearse(store, level - 1, store_children(store, id)[i], step, freed);
}

struct store_stats store_weigh(struct store *store, unsigned level, const store_id *ids,
                               size_t count) {
    uint64_t freed[2] = {0};
    for (int step = -1; step <= 1; step += 2)
        for (size_t i = 0; i < count; i++)
            rehearse(store, level, ids[i], step, freed);
    return stats_of(store, freed[0], freed[1]);
}

const uint8_t *store_page(const struct store *store, store_id id) {
    return id ? item_of(&store->pages, id) : (const uint8_t *)zeros;
}

const store_id *store_children(const struct store *store, store_id id) {
    return id ? (const store_id *)item_of(&store->nodes, id) : zeros;
}

struct hash store_hash(struct store *store, unsigned level, store_id id) {
    if (!id)
        return (struct hash){0};
    struct label *label = label_of(pool_for(store, level), id);
    if (level && hash_equal(label->hash, (struct hash){0})) {
        struct hash children[FANOUT];
        for (unsigned i = 0; i < FANOUT; i++)
            children[i] = store_hash(store, level - 1, store_children(store, id)[i]);
        label->hash = hash_bytes(children, sizeof children);
    }
    return label->hash;
}

static struct digest *digest_of(struct pool *pool, store_id id) {
    struct slab *slab = &pool->slabs.items[id / SLAB_ITEMS];
    if (!slab->digests)
        slab->digests = allocate(SLAB_ITEMS * sizeof *slab->digests);
    return &slab->digests[id % SLAB_ITEMS];
}

// Every tree has the same depth, so a page cannot pass for a node.
struct digest store_digest(struct store *store, unsigned level, store_id id) {
    if (!id)
        return (struct digest){0};
    struct pool *pool = pool_for(store, level);
    if (!label_of(pool, id)->has_digest) {
        struct digest children[FANOUT];
        for (unsigned i = 0; level && i < FANOUT; i++)
            children[i] = store_digest(store, level - 1, store_children(store, id)[i]);
        *digest_of(pool, id) = level ? digest_bytes(children, sizeof children)
                                     : digest_bytes(store_page(store, id), PAGE_BYTES);
        label_of(pool, id)->has_digest = true;
    }
    return *digest_of(pool, id);
}
