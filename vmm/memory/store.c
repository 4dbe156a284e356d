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

// Items never move. The reference counts have an array of their own, because copying a node touches
// the counts of all its children, and neighbouring counts then share a cache line.
struct slab {
    uint8_t *items;
    struct label *labels;
    uint32_t *references;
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
    store_id highest;
    struct index index;
    // New items wait here while their slots in the index are prefetched. pool_file() enters them
    // into the index, and must be called before the index is used.
    struct index_entry unfiled[MAX_UNFILED];
    size_t unfiled_count;
};

struct store {
    struct pool pages, nodes;
    bool deduplicate;
};

static const _Alignas(64) store_id zeros[PAGE_BYTES / sizeof(store_id)];

static uint8_t *item_of(const struct pool *pool, store_id id) {
    return pool->slabs.items[id / SLAB_ITEMS].items + id % SLAB_ITEMS * pool->item_bytes;
}

static struct label *label_of(const struct pool *pool, store_id id) {
    return &pool->slabs.items[id / SLAB_ITEMS].labels[id % SLAB_ITEMS];
}

static uint32_t *references_of(const struct pool *pool, store_id id) {
    return &pool->slabs.items[id / SLAB_ITEMS].references[id % SLAB_ITEMS];
}

static struct pool *pool_for(struct store *store, unsigned level) {
    return level ? &store->nodes : &store->pages;
}

static uint64_t pool_count(const struct pool *pool) {
    return pool->highest - pool->unused.count;
}

static void pool_add_slab(struct pool *pool) {
    size_t size = SLAB_ITEMS * pool->item_bytes, small = pool->slabs.count ? 0 : 2 << 20;
    struct slab slab = {reserve(size), allocate(SLAB_ITEMS * sizeof(struct label)),
                        allocate(SLAB_ITEMS * sizeof(uint32_t)), NULL};
    // Huge pages make a growing store several times faster; a small one is better off without.
    madvise(slab.items + small, size - small, MADV_HUGEPAGE);
    APPEND(pool->slabs, slab);
}

static void pool_empty(struct pool *pool) {
    for (size_t i = 0; i < pool->slabs.count; i++) {
        munmap(pool->slabs.items[i].items, SLAB_ITEMS * pool->item_bytes);
        free(pool->slabs.items[i].labels);
        free(pool->slabs.items[i].references);
        free(pool->slabs.items[i].digests);
    }
    free(pool->slabs.items);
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

static store_id pool_add(struct pool *pool, const void *bytes, const struct label *label,
                         bool indexed) {
    store_id id = pool_take_id(pool);
    memcpy(item_of(pool, id), bytes, pool->item_bytes);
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

struct store *store_create(void) {
    struct store *store = allocate(sizeof *store);
    store->pages.item_bytes = PAGE_BYTES;
    store->nodes.item_bytes = NODE_BYTES;
    store->deduplicate = true;
    return store;
}

void store_destroy(struct store *store) {
    pool_empty(&store->pages);
    pool_empty(&store->nodes);
    free(store);
}

struct store_stats store_stats(const struct store *store) {
    const uint64_t overhead =
        sizeof(struct label) + sizeof(uint32_t) + 2 * sizeof(struct index_entry);
    uint64_t pages = pool_count(&store->pages), nodes = pool_count(&store->nodes);
    return (struct store_stats){pages, nodes,
                                pages * (PAGE_BYTES + overhead) + nodes * (NODE_BYTES + overhead)};
}

void store_set_deduplication(struct store *store, bool enabled) {
    store->deduplicate = enabled;
}

store_id store_add_page(struct store *store, const uint8_t *bytes, store_id likely) {
    if (bytes_are_zero(bytes, PAGE_BYTES))
        return 0;
    struct label label = {.hash = hash_bytes(bytes, PAGE_BYTES)};
    label.tag = (uint32_t)label.hash.low;
    store_id id = 0;
    if (store->deduplicate)
        id = pool_find(&store->pages, bytes, &label);
    else if (memcmp(store_page(store, likely), bytes, PAGE_BYTES) == 0)
        id = likely;
    return id ? store_retain(store, 0, id)
              : pool_add(&store->pages, bytes, &label, store->deduplicate);
}

// If the caller's reference to a child is the only one, no node has that child yet. Then the new
// node cannot be a duplicate, and the search for one can be skipped.
static bool has_unshared_child(const struct pool *below, const store_id children[FANOUT]) {
    for (unsigned i = 0; i < FANOUT; i++)
        if (children[i] && *references_of(below, children[i]) == 1)
            return true;
    return false;
}

store_id store_add_node(struct store *store, unsigned level, const store_id children[FANOUT]) {
    if (bytes_are_zero(children, NODE_BYTES))
        return 0;
    struct label label = {.tag = (uint32_t)hash_bytes(children, NODE_BYTES).low + level,
                          .level = level};
    bool may_exist =
        store->deduplicate && !has_unshared_child(pool_for(store, level - 1), children);
    store_id id = may_exist ? pool_find(&store->nodes, children, &label) : 0;
    if (!id)
        return pool_add(&store->nodes, children, &label, store->deduplicate);
    for (unsigned i = 0; i < FANOUT; i++) // the node found holds them too, so none is freed
        if (children[i])
            --*references_of(pool_for(store, level - 1), children[i]);
    return store_retain(store, level, id);
}

store_id store_retain(struct store *store, unsigned level, store_id id) {
    if (id)
        ++*references_of(pool_for(store, level), id);
    return id;
}

void store_retain_children(struct store *store, unsigned level, const store_id children[FANOUT]) {
    const struct pool *below = pool_for(store, level - 1);
    for (unsigned i = 0; i < FANOUT; i++)
        if (children[i])
            ++*references_of(below, children[i]);
}

void store_release(struct store *store, unsigned level, store_id id) {
    if (!id)
        return;
    struct pool *pool = pool_for(store, level);
    assert(*references_of(pool, id) > 0);
    if (--*references_of(pool, id))
        return;
    index_prefetch(&pool->index, label_of(pool, id)->tag);
    for (unsigned i = 0; level && i < FANOUT; i++)
        store_release(store, level - 1, store_children(store, id)[i]);
    pool_file(pool);
    index_remove(&pool->index, label_of(pool, id)->tag, id);
    APPEND(pool->unused, id);
    if (pool->slabs.count > 1 && pool_count(pool) == 0)
        pool_empty(pool);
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
