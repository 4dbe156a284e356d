// The part of an image (machine/image.h) that only a program guest has.
#pragma once

#include "vmm/guests/program/executable.h"
#include "vmm/guests/program/nodes.h"
#include "vmm/machine/image.h"

// Each list of strings ends with NULL.
struct program_recipe {
    const char *path;         // Where the executable is on the host.
    struct buffer executable; // If this is not empty, it is used in place of that file.
    const char *const *arguments, *const *environment;
};

struct program_image {
    struct executable *executable;
    struct nodes files;
    struct buffer arguments; // Each ends with NUL.
    bool warned_of_spin;     // See stalls.c.
};

extern const struct image_kind program_image_kind;

// This is only for the image of a program guest.
static inline struct program_image *program_image(const struct image *image) {
    return (struct program_image *)image->own;
}
