#include "vmm/memory/tree.h"

static uint64_t pages_under(unsigned level) {
    return UINT64_C(1) << (level * FANOUT_BITS);
}

static unsigned child_index(uint64_t page, unsigned level) {
    return page >> ((level - 1) * FANOUT_BITS) & (FANOUT - 1);
}

static store_id update(struct store *store, unsigned level, store_id id,
                       const struct page_change *changes, size_t count) {
    if (level == 0)
        return store_add_page(store, changes->bytes, id);
    store_id children[FANOUT];
    memcpy(children, store_children(store, id), sizeof children);
    store_retain_children(store, level, children);
    for (size_t first = 0, end = 0; first < count; first = end) {
        unsigned i = child_index(changes[first].page, level);
        while (end < count && child_index(changes[end].page, level) == i)
            end++;
        if (end < count) { // load the next branch while this one is worked on
            __builtin_prefetch(changes[end].bytes);
            if (level > 1)
                __builtin_prefetch(
                    store_children(store, children[child_index(changes[end].page, level)]));
        }
        store_id old = children[i];
        children[i] = update(store, level - 1, old, changes + first, end - first);
        store_release(store, level - 1, old);
    }
    return store_add_node(store, level, children);
}

store_id tree_update(struct store *store, store_id root, const struct page_change *changes,
                     size_t count) {
    return count ? update(store, TREE_LEVELS, root, changes, count) : tree_retain(store, root);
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
    return store_add_node(store, level, children);
}

store_id tree_clear(struct store *store, store_id root, uint64_t first, uint64_t end) {
    return clear(store, TREE_LEVELS, root, 0, first, end);
}

const uint8_t *tree_page(const struct store *store, store_id root, uint64_t page) {
    store_id id = root;
    for (unsigned level = TREE_LEVELS; level && id; level--)
        id = store_children(store, id)[child_index(page, level)];
    return store_page(store, id);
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
    for (unsigned i = 0; i < FANOUT; i++)
        if (old[i] != new[i])
            compare(diff, level - 1, old[i], new[i], base + i * pages_under(level - 1));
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
