#include "vmm/guests/program/file_system.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

enum { MAX_LINKS = 40 };

static const struct nodes *nodes_of(const struct image *image) {
    return &program_image(image)->files;
}

static bool is_own(uint64_t node) {
    return !(node & QUESTION_ID_BIT);
}

int64_t file_first_directory(struct machine *machine) {
    return files_look_up(machine, "/", "project");
}

struct file file_of(const struct image *image, uint64_t node) {
    const struct file_status *status = files_status(image, node);
    if (status)
        return (struct file){status->mode, status->size, status->links, status->target};
    if (node >= nodes_of(image)->count)
        return (struct file){0};
    const struct node *own = &nodes_of(image)->items[node];
    return (struct file){own->mode, own->content.size, 1, ""};
}

bool file_is_of_kernel(const struct image *image, uint64_t node) {
    return image->answers && is_own(node);
}

static int64_t find_child(struct machine *machine, uint64_t directory, const char *name) {
    const struct image *image = machine->image;
    int64_t node = (int64_t)directory;
    if (!is_own(directory))
        node = files_look_up(machine, files_path(image, directory), name);
    else if (strcmp(name, "..") == 0)
        node = (int64_t)nodes_of(image)->items[directory].parent;
    else if (strcmp(name, ".") != 0)
        node = nodes_child(nodes_of(image), directory, name);
    if (node == -ENOENT && directory == NODE_ROOT && image->answers)
        node = files_look_up(machine, "/", name);
    return (uint64_t)node == files_node("/") ? NODE_ROOT : node;
}

struct walk {
    struct machine *machine;
    unsigned links;
    bool linux_may_have_it;
};

static int64_t walk_path(struct walk *walk, int64_t node, const char *path, bool follows_last) {
    const struct image *image = walk->machine->image;
    if (!path || !*path)
        return -ENOENT;
    for (node = *path == '/' ? NODE_ROOT : node; *path && node >= 0;) {
        char name[NAME_MAX + 1];
        const size_t length = strcspn(path, "/");
        const int64_t directory = node;
        if (!S_ISDIR(file_of(image, directory).mode))
            return -ENOTDIR;
        if (length > NAME_MAX)
            return -ENAMETOOLONG;
        snprintf(name, sizeof name, "%.*s", (int)length, path);
        path += length ? length : 1;
        node = length ? find_child(walk->machine, directory, name) : directory;
        walk->linux_may_have_it |=
            node == -ENOENT && directory != NODE_ROOT && file_is_of_kernel(image, directory);
        if (node < 0 || !S_ISLNK(file_of(image, node).mode) || !(*path || follows_last))
            continue;
        node = ++walk->links > MAX_LINKS
                   ? -ELOOP
                   : walk_path(walk, directory, file_of(image, node).target, true);
    }
    return node;
}

int64_t file_resolve(struct machine *machine, uint64_t directory, const char *path,
                     bool follows_last_link, bool *linux_may_have_it) {
    struct walk walk = {.machine = machine};
    const int64_t node = walk_path(&walk, (int64_t)directory, path, follows_last_link);
    *linux_may_have_it = walk.linux_may_have_it;
    return node;
}

void file_path(const struct image *image, uint64_t node, struct buffer *path) {
    if (is_own(node))
        nodes_path(nodes_of(image), node, path);
    else
        buffer_append(path, files_path(image, node), strlen(files_path(image, node)));
}

static uint64_t inode_of(uint64_t node) {
    return is_own(node) ? node + 1 : files_inode(node);
}

uint64_t file_identify(struct machine *machine, uint64_t node, uint64_t *time_ns) {
    return inode_of(is_own(node) ? node : (uint64_t)files_identify(machine, node, time_ns));
}

// The positions 0 and 1 are "." and "..".
int64_t file_list(struct machine *machine, uint64_t node, uint64_t position,
                  struct directory_entry *entry) {
    if (!is_own(node)) {
        const int64_t result = files_list(machine, node, position, entry);
        entry->node = result > 0 ? inode_of(entry->node) : 0;
        return result;
    }
    const struct node *items = nodes_of(machine->image)->items, *directory = &items[node];
    if (position >= directory->children.count + 2)
        return 0;
    const size_t child = position == 0   ? node
                         : position == 1 ? directory->parent
                                         : directory->children.items[position - 2];
    *entry = (struct directory_entry){position < 2 ? &".."[1 - position] : items[child].name,
                                      IFTODT(items[child].mode), inode_of(child), position + 1};
    return 1;
}

int64_t file_read_at(struct machine *machine, uint64_t node, uint64_t offset, void *bytes,
                     size_t size) {
    if (!is_own(node))
        return files_read(machine, node, offset, bytes, size);
    const struct buffer *content = &nodes_of(machine->image)->items[node].content;
    size = min64(size, content->size - min64(offset, content->size));
    if (size)
        memcpy(bytes, content->bytes + offset, size);
    return (int64_t)size;
}
