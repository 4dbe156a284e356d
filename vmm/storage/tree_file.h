// Trees in a stored file. Each distinct page and node is written once, whichever trees share it.
#pragma once

#include "vmm/memory/tree.h"
#include "vmm/storage/archive.h"

void trees_write(struct archive_writer *writer, const struct store *store, const store_id *roots,
                 size_t count);

// Gives the caller a reference to each root; after a failure they are some valid trees.
void trees_read(struct archive_reader *reader, struct store *store, store_id *roots, size_t count);
