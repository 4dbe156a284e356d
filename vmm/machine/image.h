// An image is all that a machine is given before it starts, apart from its seed. It is read from
// the host once, and shared by every branch and snapshot of that machine.
#pragma once

#include "vmm/guests/linux/image.h"
#include "vmm/guests/program/executable.h"
#include "vmm/guests/program/files.h"
#include "vmm/machine/guest.h"
#include "vmm/machine/makeup.h"

#include <stdio.h>

// Lists of strings end with NULL.
struct image_recipe {
    const struct linux_image *linux_image; // copied; or NULL for a program, which is:
    const char *path;
    const char *const *arguments, *const *environment, *const *with;
    const char *notes; // kept for the embedder; may be NULL
    uint64_t memory_bytes;
    bool counts_instructions;
    uint64_t parts; // see makeup.h
    uint32_t leaks; // a bit for each enum leak
    FILE *input;    // our standard input, read as far as the guest asks; or NULL, and then:
    const void *input_bytes;
    size_t input_size;
};

// Standard input as far as any branch has read it, so that all branches read the same bytes.
struct tape {
    FILE *source; // NULL once it has ended
    struct buffer held;
    uint64_t dropped; // bytes before `held`
    bool is_by_lines; // as from a terminal: a read ends with its line
};

struct image {
    size_t references;
    struct image *base; // if set, owns all but the tape, the job and the warnings
    struct store *store;
    const struct guest_kind *guest;
    uint64_t parts; // see makeup.h
    struct linux_image linux_image;
    struct executable *executable; // NULL for Linux
    struct files files;
    struct buffer notes;
    struct buffer arguments;    // each ends with NUL
    struct hash digest;         // of all that the guest can read later
    struct digest files_digest; // see digests.h
    bool has_files_digest;
    uint32_t leaks;
    bool is_foreign; // it came from a file, so the paths in it are not to be looked up here
    struct tape tape;
    struct {
        uint64_t *items;
        size_t count, capacity;
    } warnings; // hashes of those already given
    bool warned_of_spin;
};

struct image *image_create_empty(struct store *store, const struct guest_kind *guest);
struct image *image_create(struct store *store, const struct image_recipe *recipe,
                           struct error *error);

// For an image from outside, once it has its disk: NULL, or what is wrong with it.
const char *image_check(const struct image *image);

// Exchanges a reference to `base` for one to an image with other input and, if given, another job.
struct image *image_vary(struct image *base, const struct buffer *input, const struct buffer *job);

struct image *image_retain(struct image *image);
void image_release(struct image *image);
