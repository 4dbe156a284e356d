#include "vmm/guests/program/files.h"

#include "vmm/base/allocate.h"
#include "vmm/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_GATHERED_BYTES (UINT64_C(8) << 30)

enum { DIRECTORY_MODE = S_IFDIR | 0555 };

// Where `name` is, or belongs, among a directory's children.
static size_t child_position(const struct files *files, const struct node *directory,
                             const char *name, bool *found) {
    size_t low = 0, high = directory->children.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(files->items[directory->children.items[middle]].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *found = low < directory->children.count &&
             strcmp(files->items[directory->children.items[low]].name, name) == 0;
    return low;
}

// Returns the number of the new node, or of the one that has that name already. The first is the
// root.
static size_t files_add(struct files *files, size_t parent, const char *name, uint32_t mode) {
    if (files->count == 0) {
        APPEND(*files, (struct node){.name = duplicate_text(""), .mode = mode});
        return NODE_ROOT;
    }
    bool found;
    size_t at = child_position(files, &files->items[parent], name, &found);
    if (found)
        return files->items[parent].children.items[at];
    APPEND(*files, (struct node){.name = duplicate_text(name), .parent = parent, .mode = mode});
    struct node *directory = &files->items[parent];
    APPEND(directory->children, 0);
    size_t *children = directory->children.items;
    memmove(children + at + 1, children + at,
            (directory->children.count - 1 - at) * sizeof *children);
    return children[at] = files->count - 1;
}

// The directories above the one being copied, to notice a link that leads back up.
struct ancestor {
    const struct ancestor *above;
    const struct stat *status;
};

static bool copy(struct files *files, size_t parent, const char *name, const char *path,
                 const struct ancestor *above, struct error *error);

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bool copy_directory(struct files *files, size_t node, const char *path,
                           const struct ancestor *self, struct error *error) {
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, by_name);
    if (count < 0)
        return fail_errno(error, "cannot list %s for the guest", path);
    bool copied = true;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char child[PATH_MAX + NAME_MAX + 2];
        snprintf(child, sizeof child, "%s/%s", path, name);
        if (copied && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            copied = copy(files, node, name, child, self, error);
        free(entries[i]);
    }
    free(entries);
    return copied;
}

// Links are followed. Inside a directory, what cannot be a plain file of the guest is left out:
// devices, sockets, and links that dangle or loop.
static bool copy(struct files *files, size_t parent, const char *name, const char *path,
                 const struct ancestor *above, struct error *error) {
    struct stat status;
    if (stat(path, &status))
        return (above && (errno == ENOENT || errno == ELOOP)) ||
               fail_errno(error, "cannot give %s to the guest", path);
    if (S_ISDIR(status.st_mode)) {
        for (const struct ancestor *ancestor = above; ancestor; ancestor = ancestor->above)
            if (ancestor->status->st_dev == status.st_dev &&
                ancestor->status->st_ino == status.st_ino)
                return true;
        return copy_directory(files, files_add(files, parent, name, DIRECTORY_MODE), path,
                              &(struct ancestor){above, &status}, error);
    }
    if (!S_ISREG(status.st_mode))
        return above ||
               fail(error, "cannot give %s to the guest: it is neither a file nor a directory",
                    path);
    size_t count_before = files->count;
    size_t node =
        files_add(files, parent, name, S_IFREG | (status.st_mode & S_IXUSR ? 0555 : 0444));
    if (node < count_before)
        return true;
    struct buffer *content = &files->items[node].content;
    bool copied = file_read(path, MAX_GATHERED_BYTES - files->content_bytes, content, error);
    files->content_bytes += content->size;
    return copied;
}

// Makes the directories on the way to `path`, as the guest would resolve it, and copies its end.
static bool copy_path(struct files *files, const char *working_directory, const char *path,
                      struct error *error) {
    char absolute[2 * PATH_MAX], *rest;
    snprintf(absolute, sizeof absolute, "%s/%s", *path == '/' ? "" : working_directory, path);
    size_t node = NODE_ROOT;
    for (char *name = strtok_r(absolute, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        if (strcmp(name, "..") == 0)
            node = files->items[node].parent;
        else if (strcmp(name, ".") != 0 && rest[strspn(rest, "/")] == 0)
            return copy(files, node, name, path, NULL, error);
        else if (strcmp(name, ".") != 0)
            node = files_add(files, node, name, DIRECTORY_MODE);
    }
    if (node == NODE_ROOT)
        return fail(
            error,
            "cannot give the whole of %s to the guest; name the files and directories it needs",
            path);
    return copy(files, files->items[node].parent, files->items[node].name, path, NULL, error);
}

// glibc reads these to count processors and before it trims a thread's heap, and Go as it starts.
// The users and groups are those of a Linux guest.
static void add_facts(struct files *files) {
    static const char *const facts[][2] = {
        {"etc/group", "root:x:0:\nnogroup:x:65534:\n"},
        {"etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"
                       "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"},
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
            node = files_add(files, node, name, rest ? DIRECTORY_MODE : S_IFREG | 0444);
        }
        if (!files->items[node].content.size) // or else it is the user's own
            buffer_append(&files->items[node].content, facts[i][1], strlen(facts[i][1]));
        free(path);
    }
}

bool files_gather(struct files *files, const char *const *paths, bool has_facts,
                  struct error *error) {
    static const char *const devices[] = {"stdin", "stdout", "stderr", "null",
                                          "zero",  "random", "urandom"};
    files_add(files, NODE_ROOT, "", DIRECTORY_MODE);
    files_add(files, NODE_ROOT, "dev", DIRECTORY_MODE);
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        files_add(files, NODE_DEV, devices[i],
                  (files->count <= NODE_STDERR ? S_IFIFO : S_IFCHR) | 0666);
    char working_directory[PATH_MAX] = "/";
    if (*paths && !getcwd(working_directory, sizeof working_directory))
        return fail_errno(error, "cannot find the working directory");
    for (; *paths; paths++)
        if (!copy_path(files, working_directory, *paths, error))
            return false;
    int64_t directory = files_resolve(files, NODE_ROOT, working_directory);
    files->first_directory = directory < 0 ? NODE_ROOT : directory;
    if (has_facts)
        add_facts(files);
    return true;
}

static bool is_name(const char *name) {
    return *name && strlen(name) <= NAME_MAX && !strchr(name, '/');
}

// files_path() recurses this deep. No path of the host has so many parts.
static bool is_shallow(const struct files *files) {
    enum { MAX_DEPTH = 2 * PATH_MAX };
    uint16_t *depths = allocate(files->count * sizeof *depths);
    size_t node = 1;
    while (node < files->count &&
           (depths[node] = depths[files->items[node].parent] + 1) <= MAX_DEPTH)
        node++;
    free(depths);
    return node == files->count;
}

static int by_node_name(const void *a, const void *b, void *nodes) {
    const struct node *items = nodes;
    return strcmp(items[*(const size_t *)a].name, items[*(const size_t *)b].name);
}

// False if two have one name.
static bool sort_children(struct files *files, const struct node *directory) {
    size_t *children = directory->children.items;
    if (directory->children.count > 1)
        qsort_r(children, directory->children.count, sizeof *children, by_node_name, files->items);
    for (size_t i = 1; i < directory->children.count; i++)
        if (by_node_name(&children[i - 1], &children[i], files->items) == 0)
            return false;
    return true;
}

const char *files_link(struct files *files) {
    if (files->count <= NODE_URANDOM || files->items[NODE_ROOT].parent != NODE_ROOT)
        return "it lacks the root or the devices";
    for (size_t i = 1; i < files->count; i++) {
        if (files->items[i].parent >= i)
            return "a file comes before its directory";
        if (!is_name(files->items[i].name))
            return "a file has an impossible name";
        APPEND(files->items[files->items[i].parent].children, i);
    }
    for (size_t i = 0; i < files->count; i++)
        if (!sort_children(files, &files->items[i]))
            return "two files have one name";
    return is_shallow(files) ? NULL : "its directories are nested too deeply";
}

void files_free(struct files *files) {
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].name);
        free(files->items[i].children.items);
        buffer_free(&files->items[i].content);
    }
    free(files->items);
}

struct hash files_digest(const struct files *files) {
    struct hash digest = {0};
    for (const struct node *node = files->items; node < files->items + files->count; node++) {
        digest = hash_extend(digest, (uint64_t[]){node->parent, node->mode}, 2 * sizeof(uint64_t));
        digest = hash_extend(digest, node->name, strlen(node->name));
        digest = hash_extend(digest, node->content.bytes, node->content.size);
    }
    return digest;
}

int64_t files_resolve(const struct files *files, size_t directory, const char *path) {
    size_t node = *path == '/' ? NODE_ROOT : directory;
    if (!*path)
        return -ENOENT;
    while (*path) {
        char name[NAME_MAX + 1];
        size_t length = *path == '/' ? 1 : strcspn(path, "/");
        const struct node *parent = &files->items[node];
        if (!S_ISDIR(parent->mode))
            return -ENOTDIR;
        if (length > NAME_MAX)
            return -ENAMETOOLONG;
        snprintf(name, sizeof name, "%.*s", (int)length, path);
        path += length;
        if (strcmp(name, "..") == 0) {
            node = parent->parent;
        } else if (strcmp(name, "/") != 0 && strcmp(name, ".") != 0) {
            bool found;
            size_t at = child_position(files, parent, name, &found);
            if (!found)
                return -ENOENT;
            node = parent->children.items[at];
        }
    }
    return (int64_t)node;
}

void files_path(const struct files *files, size_t node, struct buffer *path) {
    const struct node *named = &files->items[node];
    if (named->parent != NODE_ROOT)
        files_path(files, named->parent, path);
    buffer_append(path, "/", 1);
    buffer_append(path, named->name, strlen(named->name));
}
