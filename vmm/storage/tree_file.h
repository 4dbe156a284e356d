// Trees in a stored file. Each distinct page and node is written once, whichever trees share it.
#pragma once

#include "vmm/memory/tree.h"
#include "vmm/storage/archive.h"

void trees_write(struct archive_writer *writer, const struct store *store, const store_id *roots,
                 size_t count);

// Recordings of one image begin with the same trees, and decompressing those is most of what it
// costs to open one. A memo keeps the start of the last list of items, with the very bytes that it
// came from, and holds its pages in the store.
struct tree_memo;

struct tree_memo *tree_memo_create(struct store *store);
void tree_memo_destroy(struct tree_memo *memo);

// Gives the caller a reference to each root; after a failure they are some valid trees. `memo` may
// be NULL.
void trees_read(struct archive_reader *reader, struct store *store, struct tree_memo *memo,
                store_id *roots, size_t count);
