#include "vmm/memory/tree.h"

#include "vmm/base/nanoseconds.h"

enum { BATCH_PAGES = 8 };

static uint64_t pages_under(unsigned level) {
    return UINT64_C(1) << (level * FANOUT_BITS);
}

static unsigned child_index(uint64_t page, unsigned level) {
    return page >> ((level - 1) * FANOUT_BITS) & (FANOUT - 1);
}

static store_id find_page(const struct store *store, store_id root, uint64_t page) {
    store_id id = root;
    for (unsigned level = TREE_LEVELS; level && id; level--)
        id = store_children(store, id)[child_index(page, level)];
    return id;
}

// The hashes of a few pages are computed first. Meanwhile the CPU loads their slots in the index.
static void add_pages(struct store *store, store_id root, struct page_change *changes,
                      size_t count) {
    struct hash hashes[BATCH_PAGES];
    store_id olds[BATCH_PAGES];
    for (size_t i = 0; i < count; i++)
        olds[i] = find_page(store, root, changes[i].page);
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_of_page(changes[i].bytes);
        store_expect_page(store, hashes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        const store_id old = olds[i];
        // A page that tree_take_page() has taken out of the tree still has its old hash.
        const bool is_as_before =
            !old && hash_equal(hashes[i], store_hash(store, 0, changes[i].id));
        changes[i].id = store_add_page(store, changes[i].bytes, hashes[i], changes[i].id, old);
        store_work(store)->changed_pages += old ? changes[i].id != old : !is_as_before;
    }
}

static store_id update(struct store *store, unsigned level, store_id id,
                       const struct page_change *changes, size_t count) {
    if (level == 0)
        return changes->id;
    store_id children[FANOUT];
    uint64_t replaced = 0;
    memcpy(children, store_children(store, id), sizeof children);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const unsigned i = child_index(changes[first].page, level);
        while (end < count && child_index(changes[end].page, level) == i)
            end++;
        children[i] = update(store, level - 1, children[i], changes + first, end - first);
        replaced |= UINT64_C(1) << i;
    }
    return store_add_node(store, level, children, replaced);
}

store_id tree_update(struct store *store, store_id root, struct page_change *changes,
                     size_t count) {
    if (!count)
        return tree_retain(store, root);
    struct store_work *work = store_work(store);
    const uint64_t began_ns = stopwatch_ns();
    for (size_t done = 0; done < count; done += BATCH_PAGES)
        add_pages(store, root, changes + done, min64(count - done, BATCH_PAGES));
    const uint64_t added_ns = stopwatch_ns();
    root = update(store, TREE_LEVELS, root, changes, count);
    work->dirty_pages += count;
    work->pages_ns += added_ns - began_ns;
    work->tree_ns += stopwatch_ns() - added_ns;
    return root;
}

store_id tree_take_page(struct store *store, store_id root, uint64_t page) {
    store_id path[TREE_LEVELS + 1] = {[TREE_LEVELS] = root};
    for (unsigned level = TREE_LEVELS; store_is_unshared(store, level, path[level]); level--) {
        if (level == 0) {
            store_take_page(store, path, TREE_LEVELS, child_index(page, 1));
            return path[0];
        }
        path[level - 1] = store_children(store, path[level])[child_index(page, level)];
    }
    return 0;
}

static store_id copy_nodes(struct store *store, unsigned level, store_id id) {
    if (!id || level == 0)
        return store_retain(store, level, id);
    store_id children[FANOUT];
    for (unsigned i = 0; i < FANOUT; i++)
        children[i] = copy_nodes(store, level - 1, store_children(store, id)[i]);
    return store_add_node(store, level, children, ALL_CHILDREN);
}

store_id tree_share(struct store *store, store_id root) {
    if (store_sharing(store) != SHARE_PAGES)
        return tree_retain(store, root);
    const uint64_t began_ns = stopwatch_ns();
    root = copy_nodes(store, TREE_LEVELS, root);
    store_work(store)->tree_ns += stopwatch_ns() - began_ns;
    return root;
}

static store_id clear(struct store *store, unsigned level, store_id id, uint64_t base,
                      uint64_t first, uint64_t end) {
    uint64_t limit = base + pages_under(level);
    if (!id || end <= base || limit <= first)
        return store_retain(store, level, id);
    if (first <= base && limit <= end)
        return 0;
    store_id children[FANOUT];
    for (unsigned i = 0; i < FANOUT; i++)
        children[i] = clear(store, level - 1, store_children(store, id)[i],
                            base + i * (pages_under(level) / FANOUT), first, end);
    return store_add_node(store, level, children, ALL_CHILDREN);
}

store_id tree_clear(struct store *store, store_id root, uint64_t first, uint64_t end) {
    return clear(store, TREE_LEVELS, root, 0, first, end);
}

const uint8_t *tree_page(const struct store *store, store_id root, uint64_t page) {
    return store_page(store, find_page(store, root, page));
}

struct diff {
    const struct store *store;
    uint64_t first, end;
    page_visitor *visit;
    void *context;
};

static void compare(const struct diff *diff, unsigned level, store_id from, store_id to,
                    uint64_t base) {
    if (from == to || diff->end <= base || base + pages_under(level) <= diff->first)
        return;
    if (level == 0) {
        diff->visit(diff->context, base, store_page(diff->store, to));
        return;
    }
    const store_id *old = store_children(diff->store, from), *new = store_children(diff->store, to);
    for (uint64_t left = store_unlike(old, new); left; left &= left - 1) {
        const unsigned i = __builtin_ctzll(left);
        compare(diff, level - 1, old[i], new[i], base + i * pages_under(level - 1));
    }
}

void tree_diff(const struct store *store, store_id from, store_id to, uint64_t first, uint64_t end,
               page_visitor *visit, void *context) {
    compare(&(struct diff){store, first, end, visit, context}, TREE_LEVELS, from, to, 0);
}

static void note_page(void *is_zero, uint64_t page, const uint8_t *bytes) {
    (void)page, (void)bytes;
    *(bool *)is_zero = false;
}

bool tree_is_zero(const struct store *store, store_id root, uint64_t first, uint64_t end) {
    bool is_zero = true;
    tree_diff(store, 0, root, first, end, note_page, &is_zero);
    return is_zero;
}
