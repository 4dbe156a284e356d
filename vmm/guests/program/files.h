// A program guest has a small read-only file system, with a few devices and with copies of the
// host's paths that the user has chosen. Each file, directory or device in it is a node.
//
// Only names, contents and the executable bit come from the host. A node's number, which is also
// its inode number, follows from the sorted names.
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

// Fills in the children of nodes that were read from a stored file. Returns NULL, or what is wrong
// with the nodes.
const char *files_link(struct files *files);

void files_free(struct files *files);
struct hash files_digest(const struct files *files);

// Looks a path up. Returns the node's number, or a negative errno.
int64_t files_resolve(const struct files *files, size_t directory, const char *path);

// Appends the absolute path of a node, with no NUL.
void files_path(const struct files *files, size_t node, struct buffer *path);
