// A file that takes its name only when it is whole and on the disk. Until then an earlier file of
// that name stays as it is, whatever happens to the process.
#pragma once

#include "vmm/base/error.h"

#include <stddef.h>

struct replacement {
    char *path;      // what a link points at, so that the link stays one
    char *part_path; // the name on the way there
    int descriptor;
    bool is_named; // or else a kill leaves nothing behind
    int problem;   // the first errno
};

bool replacement_start(struct replacement *file, const char *path, struct error *error);

// Does nothing after a failure, which replacement_finish() reports.
void replacement_write(struct replacement *file, const void *bytes, size_t size);

// Adds so many zeros, as a hole where the file system has those.
void replacement_skip(struct replacement *file, size_t size);

// One of these two ends it.
bool replacement_finish(struct replacement *file, struct error *error);
void replacement_abandon(struct replacement *file);
