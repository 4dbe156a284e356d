// The store is a content-addressed heap for the pages and the inner nodes of every tree (tree.h).
// Its items are immutable and reference counted. Adding content that is already there returns the
// existing id, so equal content has one id, and comparing two subtrees means comparing two numbers.
//
// Each item has a level. Level 0 is a page, and a node of level n holds the ids of FANOUT children
// of level n - 1. At every level the id 0 stands for all zeros, and takes no room.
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

// With deduplication off, each page or node that is added gets an id of its own. This exists so
// that experiments can measure what deduplication saves.
void store_set_deduplication(struct store *store, bool enabled);

// Returns a new reference to a page with these bytes. `likely` is a page that may well equal them,
// such as the earlier version of the same page.
store_id store_add_page(struct store *store, const uint8_t *bytes, store_id likely);

// Returns a new reference to a node, and takes over the caller's references to the children.
store_id store_add_node(struct store *store, unsigned level, const store_id children[FANOUT]);

store_id store_retain(struct store *store, unsigned level, store_id id);
void store_retain_children(struct store *store, unsigned level, const store_id children[FANOUT]);
void store_release(struct store *store, unsigned level, store_id id);

// Both results stay valid for as long as the caller holds a reference to the id.
const uint8_t *store_page(const struct store *store, store_id id);
const store_id *store_children(const struct store *store, store_id id);

// Returns the Merkle hash of the content: a node's hash is the hash of its children's hashes. It is
// computed when it is first asked for, and then remembered.
struct hash store_hash(struct store *store, unsigned level, store_id id);

// Does the same with SHA-256.
struct digest store_digest(struct store *store, unsigned level, store_id id);
