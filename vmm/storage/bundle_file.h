// A bundle is a file of many snapshots, which share their images, their pages and the common parts
// of their histories. It also holds a description, in which the embedder says what the snapshots
// are, and further histories that the description refers to. docs/formats.md describes the file.
#pragma once

#include "vmm/machine/snapshot.h"

struct bundle {
    struct buffer description;
    struct {
        struct snapshot **items;
        size_t count, capacity;
    } snapshots;
    struct {
        struct history **items;
        size_t count, capacity;
    } histories;
};

bool bundle_save(const struct bundle *bundle, const char *path, struct error *error);

// Also opens a file of one snapshot, which gives a bundle with an empty description. After a
// failure there is nothing to free.
bool bundle_load(struct bundle *bundle, struct host *host, const char *path, struct error *error);

// Frees a loaded bundle, apart from the snapshots that have been replaced with NULL.
void bundle_free(struct bundle *bundle);

// Whether this is a file of snapshots, as far as its beginning tells.
bool bundle_is_in(const char *path);
