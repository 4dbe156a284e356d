// The store is a content-addressed heap for the pages and the inner nodes of every tree (tree.h).
// Its items are immutable and reference counted. Adding content that is already there returns the
// existing id, so equal content has one id, and comparing two subtrees means comparing two numbers.
//
// Each item has a level. Level 0 is a page, and a node of level n holds the ids of FANOUT children
// of level n - 1. At every level the id 0 stands for all zeros, and takes no room.
//
// A draft is a page that has an id and room in the store, but is not yet an item: it has one owner,
// who may write to it. Adding a draft turns it into an item where it lies, so nothing is copied.
#pragma once

#include "vmm/base/bytes.h"
#include "vmm/base/digest.h"
#include "vmm/memory/page.h"

#include <emmintrin.h>

// Experiments build with other values. Hashes and stored files then differ from the usual ones.
#define USUAL_FANOUT_BITS 4
#ifndef FANOUT_BITS
#define FANOUT_BITS USUAL_FANOUT_BITS
#endif
enum { FANOUT = 1 << FANOUT_BITS };

typedef uint32_t store_id;

struct store;

struct store_stats {
    uint64_t pages, nodes, bytes;
};

// What the store has been asked to do. The numbers only grow, so callers take differences.
struct store_work {
    uint64_t dirty_pages, changed_pages; // Offered to tree_update(), and found to differ there.
    uint64_t new_pages, new_nodes, new_bytes;
    uint64_t found_nodes; // They were not added, because an equal one was there.
    uint64_t pages_ns, tree_ns;
};

// What is shared because its content is equal. The other two exist so that experiments can measure
// what the first saves.
enum sharing {
    SHARE_SUBTREES,
    SHARE_PAGES,   // A snapshot has all its nodes to itself, and so a reference to each page.
    SHARE_NOTHING, // A tree shares only what it has inherited unchanged.
};

struct store *store_create(void);
void store_destroy(struct store *store);
struct store_stats store_stats(const struct store *store); // Drafts are left out.
struct store_work *store_work(struct store *store);

enum sharing store_sharing(const struct store *store);
void store_set_sharing(struct store *store, enum sharing sharing);

// Returns a new draft with these bytes. store_page() gives its place.
store_id store_draft(struct store *store, const uint8_t *bytes);
void store_drop_draft(struct store *store, store_id draft);

// Starts to load what store_add_page() will look at for a page with this hash.
void store_expect_page(const struct store *store, struct hash hash);

// Returns a new reference to a page with these bytes and this hash_of_page(). If the bytes are
// those of a draft, it takes the draft over; otherwise `draft` is 0. `likely` is a page that may
// well equal them, such as the earlier version of the same page.
store_id store_add_page(struct store *store, const uint8_t *bytes, struct hash hash, store_id draft,
                        store_id likely);

static inline struct hash hash_of_page(const uint8_t *bytes) {
    return bytes_are_zero(bytes, PAGE_BYTES) ? (struct hash){0} : hash_bytes(bytes, PAGE_BYTES);
}

// Whether there is just one reference to an item.
bool store_is_unshared(struct store *store, unsigned level, store_id id);

// Turns a page into a draft, and leaves zeros in its place. `path` has the page and then the nodes
// above it, which must all be unshared, and `slot` is the page's place in its parent. store_hash()
// of the draft remains that of the page.
void store_take_page(struct store *store, const store_id *path, unsigned levels, unsigned slot);

// Returns a new reference to a node. It takes over the caller's references to those children whose
// bits are set in `given`.
store_id store_add_node(struct store *store, unsigned level, const store_id children[FANOUT],
                        uint64_t given);
#define ALL_CHILDREN UINT64_MAX

// Returns a bit for each place in which two lists of children differ.
static inline uint64_t store_unlike(const store_id a[FANOUT], const store_id b[FANOUT]) {
    uint64_t bits = 0;
    for (unsigned i = 0; i < FANOUT; i += 4) {
        const __m128i is_equal = _mm_cmpeq_epi32(_mm_loadu_si128((const __m128i *)(a + i)),
                                                 _mm_loadu_si128((const __m128i *)(b + i)));
        bits |= (uint64_t)(_mm_movemask_ps(_mm_castsi128_ps(is_equal)) ^ 15) << i;
    }
    return bits;
}

store_id store_retain(struct store *store, unsigned level, store_id id);
void store_release(struct store *store, unsigned level, store_id id);

// Returns what releasing all these references would free.
struct store_stats store_weigh(struct store *store, unsigned level, const store_id *ids,
                               size_t count);

// Both results stay valid for as long as the caller holds a reference to the id.
const uint8_t *store_page(const struct store *store, store_id id);
const store_id *store_children(const struct store *store, store_id id);

// Returns the Merkle hash of the content: a node's hash is the hash of its children's hashes. It is
// computed when it is first asked for, and then remembered.
struct hash store_hash(struct store *store, unsigned level, store_id id);

// Does the same with SHA-256.
struct digest store_digest(struct store *store, unsigned level, store_id id);
