// A program guest has a few files of its own: the devices, and what runtimes read in /proc and
// /sys. Each file, directory or device is a node, and its number follows from the order of their
// making. A machine without PART_HOST_FILES has all its files here. file_system.h joins these nodes
// with the host's files.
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

struct nodes {
    struct node *items;
    size_t count, capacity;
};

// Makes the nodes of a new machine.
void nodes_make(struct nodes *nodes);

// Fills in the children of nodes that were read from a stored file. Returns NULL, or what is wrong
// with the nodes.
const char *nodes_link(struct nodes *nodes);

void nodes_free(struct nodes *nodes);
struct hash nodes_digest(const struct nodes *nodes);

// Returns the number of a directory's child, or -ENOENT.
int64_t nodes_child(const struct nodes *nodes, size_t directory, const char *name);

// Appends the absolute path of a node, with no NUL.
void nodes_path(const struct nodes *nodes, size_t node, struct buffer *path);
