#include "vmm/guests/program/nodes.h"

#include "vmm/base/allocate.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { DIRECTORY_MODE = S_IFDIR | 0555 };

// Where `name` is, or belongs, among a directory's children.
static size_t child_position(const struct nodes *nodes, const struct node *directory,
                             const char *name, bool *found) {
    size_t low = 0, high = directory->children.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(nodes->items[directory->children.items[middle]].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *found = low < directory->children.count &&
             strcmp(nodes->items[directory->children.items[low]].name, name) == 0;
    return low;
}

// Returns the number of the new node, or of the one that has that name already. The first is the
// root.
static size_t nodes_add(struct nodes *nodes, size_t parent, const char *name, uint32_t mode) {
    if (nodes->count == 0) {
        APPEND(*nodes, (struct node){.name = duplicate_text(""), .mode = mode});
        return NODE_ROOT;
    }
    bool found;
    size_t at = child_position(nodes, &nodes->items[parent], name, &found);
    if (found)
        return nodes->items[parent].children.items[at];
    APPEND(*nodes, (struct node){.name = duplicate_text(name), .parent = parent, .mode = mode});
    struct node *directory = &nodes->items[parent];
    APPEND(directory->children, 0);
    size_t *children = directory->children.items;
    memmove(children + at + 1, children + at,
            (directory->children.count - 1 - at) * sizeof *children);
    return children[at] = nodes->count - 1;
}

// glibc reads these to count processors and before it trims a thread's heap, and Go as it starts.
static void add_facts(struct nodes *nodes) {
    static const char *const facts[][2] = {
        {"proc/sys/vm/overcommit_memory", "0\n"},
        {"sys/devices/system/cpu/online", "0\n"},
        {"sys/devices/system/cpu/possible", "0\n"},
        {"sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "2097152\n"},
    };
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        char *path = duplicate_text(facts[i][0]);
        size_t node = NODE_ROOT;
        for (char *rest = path; rest;) {
            const char *name = strsep(&rest, "/");
            node = nodes_add(nodes, node, name, rest ? DIRECTORY_MODE : S_IFREG | 0444);
        }
        buffer_append(&nodes->items[node].content, facts[i][1], strlen(facts[i][1]));
        free(path);
    }
}

void nodes_make(struct nodes *nodes) {
    static const char *const devices[] = {"stdin", "stdout", "stderr", "null",
                                          "zero",  "random", "urandom"};
    nodes_add(nodes, NODE_ROOT, "", DIRECTORY_MODE);
    nodes_add(nodes, NODE_ROOT, "dev", DIRECTORY_MODE);
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        nodes_add(nodes, NODE_DEV, devices[i],
                  (nodes->count <= NODE_STDERR ? S_IFIFO : S_IFCHR) | 0666);
    add_facts(nodes);
}

static bool is_name(const char *name) {
    return *name && strlen(name) <= NAME_MAX && !strchr(name, '/');
}

// nodes_path() recurses this deep. No path of the host has so many parts.
static bool is_shallow(const struct nodes *nodes) {
    enum { MAX_DEPTH = 2 * PATH_MAX };
    uint16_t *depths = allocate(nodes->count * sizeof *depths);
    size_t node = 1;
    while (node < nodes->count &&
           (depths[node] = depths[nodes->items[node].parent] + 1) <= MAX_DEPTH)
        node++;
    free(depths);
    return node == nodes->count;
}

static int by_node_name(const void *a, const void *b, void *nodes) {
    const struct node *items = nodes;
    return strcmp(items[*(const size_t *)a].name, items[*(const size_t *)b].name);
}

// False if two have one name.
static bool sort_children(struct nodes *nodes, const struct node *directory) {
    size_t *children = directory->children.items;
    if (directory->children.count > 1)
        qsort_r(children, directory->children.count, sizeof *children, by_node_name, nodes->items);
    for (size_t i = 1; i < directory->children.count; i++)
        if (by_node_name(&children[i - 1], &children[i], nodes->items) == 0)
            return false;
    return true;
}

const char *nodes_link(struct nodes *nodes) {
    if (nodes->count <= NODE_URANDOM || nodes->items[NODE_ROOT].parent != NODE_ROOT)
        return "it lacks the root or the devices";
    for (size_t i = 1; i < nodes->count; i++) {
        if (nodes->items[i].parent >= i)
            return "a file comes before its directory";
        if (!is_name(nodes->items[i].name))
            return "a file has an impossible name";
        APPEND(nodes->items[nodes->items[i].parent].children, i);
    }
    for (size_t i = 0; i < nodes->count; i++)
        if (!sort_children(nodes, &nodes->items[i]))
            return "two files have one name";
    return is_shallow(nodes) ? NULL : "its directories are nested too deeply";
}

void nodes_free(struct nodes *nodes) {
    for (size_t i = 0; i < nodes->count; i++) {
        free(nodes->items[i].name);
        free(nodes->items[i].children.items);
        buffer_free(&nodes->items[i].content);
    }
    free(nodes->items);
}

struct hash nodes_digest(const struct nodes *nodes) {
    struct hash digest = {0};
    for (const struct node *node = nodes->items; node < nodes->items + nodes->count; node++) {
        digest = hash_extend(digest, (uint64_t[]){node->parent, node->mode}, 2 * sizeof(uint64_t));
        digest = hash_extend(digest, node->name, strlen(node->name));
        digest = hash_extend(digest, node->content.bytes, node->content.size);
    }
    return digest;
}

int64_t nodes_child(const struct nodes *nodes, size_t directory, const char *name) {
    const struct node *parent = &nodes->items[directory];
    bool found;
    const size_t at = child_position(nodes, parent, name, &found);
    return found ? (int64_t)parent->children.items[at] : -ENOENT;
}

void nodes_path(const struct nodes *nodes, size_t node, struct buffer *path) {
    const struct node *named = &nodes->items[node];
    if (named->parent != NODE_ROOT)
        nodes_path(nodes, named->parent, path);
    buffer_append(path, "/", 1);
    buffer_append(path, named->name, strlen(named->name));
}
