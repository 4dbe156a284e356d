// The store holds the pages and inner nodes of every tree, interned by content and reference
// counted. Equal content has one id, so comparing two subtrees is comparing two numbers.
//
// Level 0 is a page; a node of level n has children of level n - 1. Id 0 is all zeros at any
// level, and takes no room.
#pragma once

#include "vmm/base/bytes.h"
#include "vmm/base/digest.h"
#include "vmm/memory/page.h"

enum { FANOUT_BITS = 4, FANOUT = 1 << FANOUT_BITS };

typedef uint32_t store_id;

struct store;

struct store_stats {
    uint64_t pages, nodes, bytes;
};

struct store *store_create(void);
void store_destroy(struct store *store);
struct store_stats store_stats(const struct store *store);

// With deduplication off, each page or node added gets an id of its own. It is there to measure
// what interning saves.
void store_set_deduplication(struct store *store, bool enabled);

// Returns a new reference to a page with these bytes. `likely` is a page that may equal them.
store_id store_add_page(struct store *store, const uint8_t *bytes, store_id likely);

// Returns a new reference to a node, and takes over the caller's references to the children.
store_id store_add_node(struct store *store, unsigned level, const store_id children[FANOUT]);

store_id store_retain(struct store *store, unsigned level, store_id id);
void store_retain_children(struct store *store, unsigned level, const store_id children[FANOUT]);
void store_release(struct store *store, unsigned level, store_id id);

// Both stay valid as long as the id is held.
const uint8_t *store_page(const struct store *store, store_id id);
const store_id *store_children(const struct store *store, store_id id);

// A Merkle hash of the content. Each node is hashed once, when first asked for.
struct hash store_hash(struct store *store, unsigned level, store_id id);

// The same with SHA-256. Each page and node is digested once, when first asked for.
struct digest store_digest(struct store *store, unsigned level, store_id id);
