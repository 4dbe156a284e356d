// Writes a file atomically. The new file gets its name only when it is complete and on the disk.
// Until then an earlier file of that name stays as it is, whatever happens to the process.
#pragma once

#include "vmm/base/error.h"

#include <stddef.h>

struct replacement {
    char *path;      // The final name, after following symbolic links so that they stay links.
    char *part_path; // The temporary name.
    int descriptor;
    bool is_named; // Whether it has that name yet. If not, a killed process leaves nothing behind.
    int problem;   // The errno of the first failure.
};

bool replacement_start(struct replacement *file, const char *path, struct error *error);

// Does nothing after a failure, which replacement_finish() reports.
void replacement_write(struct replacement *file, const void *bytes, size_t size);

// Adds so many zeros, as a hole where the file system has those.
void replacement_skip(struct replacement *file, size_t size);

// The caller must end with exactly one of these two.
bool replacement_finish(struct replacement *file, struct error *error);
void replacement_abandon(struct replacement *file);
