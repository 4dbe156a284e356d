// Writes trees (memory/tree.h) to an archive, and reads them back into the store. Each distinct
// page and node is written once, however many trees share it.
#pragma once

#include "vmm/memory/tree.h"
#include "vmm/storage/archive.h"

void trees_write(struct archive_writer *writer, const struct store *store, const store_id *roots,
                 size_t count);

// Recordings of one image begin with the same trees, and decompressing those is most of the cost of
// opening one. A memo is a cache that avoids it. It keeps the first pages and nodes of the last
// file in the store, together with the compressed bytes that they came from. If the next file has
// the same bytes, they are skipped.
struct tree_memo;

struct tree_memo *tree_memo_create(struct store *store);
void tree_memo_destroy(struct tree_memo *memo);

// Gives the caller a reference to each root; after a failure they are some valid trees. `memo` may
// be NULL.
void trees_read(struct archive_reader *reader, struct store *store, struct tree_memo *memo,
                store_id *roots, size_t count);
