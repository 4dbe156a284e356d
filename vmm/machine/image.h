// An image is everything that a machine is given, apart from its seed and its journal: the program
// or the kernel, its files, and its standard input. Each part is read from the host once, the last
// two only as the guest asks for them. The image is shared, with a reference count, by every branch
// and snapshot of that machine.
#pragma once

#include "vmm/base/digest.h"
#include "vmm/files/answers.h"
#include "vmm/machine/guest.h"
#include "vmm/machine/makeup.h"

#include <stdio.h>

// Says what to make an image from. The image copies what it needs.
struct image_recipe {
    const struct guest_kind *guest;
    const void *guest_recipe; // A struct program_recipe or linux_recipe, to match `guest`.
    const char *notes;        // Any text that the embedder wants to keep with the image, or NULL.
    struct answers *answers;  // The guest's files. If it is NULL, there are none.
    struct hash stamp;        // See struct image.
    uint64_t start_ns;        // Where a program's wall clock starts, or 0 for the usual date.
    uint64_t memory_bytes;
    bool counts_instructions; // Whether instructions make time pass. In Linux they always do.
    uint64_t parts;           // See makeup.h.
    uint32_t leaks;           // A bit for each leak that is open.

    // Standard input is read from `input` as far as the guest asks for it. If that is NULL, it
    // consists of the given bytes.
    FILE *input;
    const void *input_bytes;
    size_t input_size;
};

// The tape keeps standard input as far as any branch has read it, so that all branches read the
// same bytes although the host can deliver them only once.
struct tape {
    FILE *source; // NULL once it has ended.
    struct buffer held;
    uint64_t dropped; // How many bytes came before `held` and have been forgotten.
    bool is_by_lines; // A read ends at the end of a line, as it does from a terminal.
};

struct image {
    size_t references;
    // If set, this image was made by image_vary(), and owns only its tape, job and warnings.
    struct image *base;
    struct store *store;
    const struct guest_kind *guest;
    uint64_t parts;
    uint32_t leaks;
    struct buffer notes;

    // A guest can ask for these inputs while it runs. Those that it has no use for are empty.
    struct tape tape;
    struct answers *answers; // The files, if the machine has PART_HOST_FILES.
    store_id disk;           // Without that part, Linux's files are on this read-only disk.
    uint64_t disk_bytes;
    struct buffer job; // Tells the guest's init what to run. The VMM does not look inside.

    // The embedder's hash of the files that the user has named. It tells images apart before their
    // guests have asked for anything.
    struct hash stamp;

    struct hash digest;         // A quick hash of all that is given at the start, and of the stamp.
    struct digest files_digest; // A cryptographic one, without the stamp; use image_files_digest().
    bool has_files_digest;
    struct {
        uint64_t *items;
        size_t count, capacity;
    } warnings; // The hashes of the warnings that have been given already.

    uint64_t own[]; // The guest's own part: a struct program_image or linux_image.
};

// How one kind of guest handles its own part of an image.
struct image_kind {
    const char *name; // Goes into the cryptographic digest, and so can never change.
    size_t own_bytes;

    // Fills in a new image from the recipe, and from the host's files that it names.
    bool (*gather)(struct image *image, const struct image_recipe *recipe, struct error *error);

    // The first computes `digest`. The second adds the same content to `files_digest`.
    struct hash (*hash)(const struct image *image);
    void (*digest)(const struct image *image, struct digester *digester);

    // The guest's share of image_check(), and of freeing an image. Both may be NULL.
    const char *(*check)(const struct image *image);
    void (*release)(struct image *image);
};

struct image *image_create_empty(struct store *store, const struct guest_kind *guest);
struct image *image_create(struct store *store, const struct image_recipe *recipe,
                           struct error *error);

// Checks an image that was read from a file, once it has its disk. Returns NULL, or what is wrong.
const char *image_check(const struct image *image);

// Makes an image that is like `base` but has other standard input and, unless `job` is NULL,
// another job. It takes over the caller's reference to `base`.
struct image *image_vary(struct image *base, const struct buffer *input, const struct buffer *job);

// The tree that holds the content of the image's files, and how far that is filled.
static inline store_id *image_pages(struct image *image) {
    return image->answers ? &image->answers->pages : &image->disk;
}

static inline uint64_t image_pages_bytes(const struct image *image) {
    return image->answers ? image->answers->pages_bytes : image->disk_bytes;
}

struct image *image_retain(struct image *image);
void image_release(struct image *image);
