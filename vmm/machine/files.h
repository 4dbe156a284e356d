// The host's files as a machine sees them. Linux's file system device and a program guest's system
// calls both come here. Each function asks a question of the image's answers (files/answers.h).
//
// A file, directory or link is named by a node, which is the id of the question for its status. So
// nodes depend on nothing but the path, and the machine's state needs no table of them.
//
// A function returns a negative errno where the guest is to get one. If no answer can be had at
// all, the run also ends with an error, and the machine is abandoned.
#pragma once

#include "vmm/files/file_status.h"
#include "vmm/machine/machine.h"

// The answers are early (see struct answers) only within this time of the machine's start.
#define EARLY_NS (5 * SECOND_NS)

// Returns the node for a path, without asking whether anything is there.
uint64_t files_node(const char *path);

// These two take a node that a look-up has returned. For any other number they return NULL.
const struct file_status *files_status(const struct image *image, uint64_t node);
const char *files_path(const struct image *image, uint64_t node);

// Returns the node of `name` in the directory with this path. The name may also be "." or "..".
int64_t files_look_up(struct machine *machine, const char *directory, const char *name);

// Gives a node's time. Returns the node that stands for the file, which is the same for all its
// hard links.
int64_t files_identify(struct machine *machine, uint64_t node, uint64_t *time_ns);

// JavaScript's numbers are exact only up to 2^53.
static inline uint64_t files_inode(uint64_t node) {
    return node % (UINT64_C(1) << 52);
}

struct directory_entry {
    const char *name;
    unsigned type;
    uint64_t node, next_position;
};

// Gives the entry at a position of a directory, where the first is 0. Returns 0 after the last.
int64_t files_list(struct machine *machine, uint64_t node, uint64_t position,
                   struct directory_entry *entry);

// Returns how many bytes were read, which is less than `size` only at the end of the file.
int64_t files_read(struct machine *machine, uint64_t node, uint64_t offset, void *bytes,
                   size_t size);
