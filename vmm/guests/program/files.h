// The read-only file system of a program guest: a few devices, and copies of chosen host paths.
//
// Only names, contents and the executable bit come from the host. A node's number, which is its
// inode number too, follows from the sorted names.
#pragma once

#include "vmm/base/bytes.h"
#include "vmm/base/error.h"

// The nodes that always exist, by number.
enum {
    NODE_ROOT,
    NODE_DEV,
    NODE_STDIN,
    NODE_STDOUT,
    NODE_STDERR,
    NODE_NULL,
    NODE_ZERO,
    NODE_RANDOM,
    NODE_URANDOM
};

struct node {
    char *name;
    size_t parent;
    uint32_t mode;
    struct buffer content;
    struct {
        size_t *items;
        size_t count, capacity;
    } children; // by name
};

struct files {
    struct node *items;
    size_t count, capacity;
    uint64_t content_bytes;
    size_t first_directory; // the host's working directory if the guest has it, or else the root
};

// `paths` ends with NULL. `has_facts` adds the few files of /proc and /sys that runtimes read.
bool files_gather(struct files *files, const char *const *paths, bool has_facts,
                  struct error *error);

// For nodes that come from outside, with all but their children: fills those in. Returns NULL, or
// what is wrong with the nodes.
const char *files_link(struct files *files);

void files_free(struct files *files);
struct hash files_digest(const struct files *files);

// A node's number, or a negative errno.
int64_t files_resolve(const struct files *files, size_t directory, const char *path);

// Appends the absolute path of a node, with no NUL.
void files_path(const struct files *files, size_t node, struct buffer *path);
