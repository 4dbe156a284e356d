// A tree is an immutable, sparse array of pages, which holds a guest's memory or a disk. It is a
// radix tree whose nodes and pages lie in the store (store.h), and it is named by the id of its
// root. The id 0 is the tree of all zeros.
//
// A tree that anyone else can see is never changed in place. Making a changed version copies the
// path from the root to each changed page, and shares all the rest with the original. That is what
// makes snapshots cheap.
//
// A function that returns a tree gives the caller a reference to it.
#pragma once

#include "vmm/memory/store.h"

enum { TREE_BITS = 36, TREE_LEVELS = TREE_BITS / FANOUT_BITS };
#define TREE_PAGES (UINT64_C(1) << TREE_BITS)
_Static_assert(TREE_BITS % FANOUT_BITS == 0 && FANOUT_BITS >= 2 && FANOUT_BITS <= 6,
               "FANOUT_BITS must be 2, 3, 4 or 6");

struct page_change {
    uint64_t page;
    const uint8_t *bytes;
    store_id id; // The draft that holds the bytes, or 0 if they lie elsewhere.
};

// Returns the tree with these pages replaced. `changes` must be sorted by page, with no page twice.
// It takes their drafts over, and sets each `id` to that of the page in the new tree.
store_id tree_update(struct store *store, store_id root, struct page_change *changes, size_t count);

// If nothing but the caller's one reference to `root` leads to a page, this takes the page out of
// the tree, which then has zeros there, and returns it as a draft. Otherwise it returns 0.
store_id tree_take_page(struct store *store, store_id root, uint64_t page);

// Returns an equal tree for a snapshot to hold, which under SHARE_PAGES is a copy of every node.
store_id tree_share(struct store *store, store_id root);

// Returns the tree with pages [first, end) zeroed.
store_id tree_clear(struct store *store, store_id root, uint64_t first, uint64_t end);

const uint8_t *tree_page(const struct store *store, store_id root, uint64_t page);

// Calls `visit`, in rising order, for each page of [first, end) that differs between the two trees,
// and gives it the page's bytes in `to`. Subtrees with equal ids are skipped.
typedef void page_visitor(void *context, uint64_t page, const uint8_t *bytes);
void tree_diff(const struct store *store, store_id from, store_id to, uint64_t first, uint64_t end,
               page_visitor *visit, void *context);

// Whether pages [first, end) hold only zeros.
bool tree_is_zero(const struct store *store, store_id root, uint64_t first, uint64_t end);

static inline store_id tree_retain(struct store *store, store_id root) {
    return store_retain(store, TREE_LEVELS, root);
}

static inline void tree_release(struct store *store, store_id root) {
    store_release(store, TREE_LEVELS, root);
}

// Releases the tree in `*holder` and hands it the reference to `root`.
static inline void tree_replace(struct store *store, store_id *holder, store_id root) {
    tree_release(store, *holder);
    *holder = root;
}

static inline struct hash tree_hash(struct store *store, store_id root) {
    return store_hash(store, TREE_LEVELS, root);
}
