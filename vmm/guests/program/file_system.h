// A program guest's file system is read-only. It joins the guest's own nodes (nodes.h) with the
// host's files (machine/files.h), which are the same that a Linux guest would see. A node is either
// the small number of an own node, or that of a host's file, which has QUESTION_ID_BIT.
#pragma once

#include "vmm/guests/program/image.h"
#include "vmm/machine/files.h"

// The working directory of a new process, which stands for /project. That is looked up only when it
// is needed, so a program that uses no file asks the host nothing.
#define FIRST_DIRECTORY (QUESTION_ID_BIT - 1)

int64_t file_first_directory(struct machine *machine);

struct file {
    uint64_t mode; // It is 0 if the number is no node.
    uint64_t size, links;
    const char *target; // The target of a link.
};

struct file file_of(const struct image *image, uint64_t node);

// Returns whether a Linux guest has more in this directory, as it has in /proc.
bool file_is_of_kernel(const struct image *image, uint64_t node);

// Returns the node at a path, or a negative errno. If a name is missing in a directory of the
// kernel, it also sets `*linux_may_have_it`.
int64_t file_resolve(struct machine *machine, uint64_t directory, const char *path,
                     bool follows_last_link, bool *linux_may_have_it);

// Appends the absolute path of a node, with no NUL.
void file_path(const struct image *image, uint64_t node, struct buffer *path);

// Returns a node's inode number. For a host's file it also gives the time.
uint64_t file_identify(struct machine *machine, uint64_t node, uint64_t *time_ns);

// These are as files_list() and files_read(), but an entry has the inode number as its `node`.
int64_t file_list(struct machine *machine, uint64_t node, uint64_t position,
                  struct directory_entry *entry);
int64_t file_read_at(struct machine *machine, uint64_t node, uint64_t offset, void *bytes,
                     size_t size);
