// Saves a single snapshot to a file, and reads it again. The cache of booted kernels uses the same
// format.
#pragma once

#include "vmm/machine/snapshot.h"
#include "vmm/storage/archive.h"

// The file holds the image too, so the snapshot can run after the original files are gone. Of
// standard input it holds what has been read so far, or the whole string that the machine was
// given.
bool snapshot_save(const struct snapshot *snapshot, const char *path, struct error *error);

// Reads the rest of such a file after its first number, `content`. The result is never NULL, but
// may be used only if the reader then closes well. bundle_load() is the way to open one.
struct snapshot *snapshot_read(struct archive_reader *reader, uint64_t content, struct host *host);

// These save and load a Linux machine's state at the end of its boot, which depends on neither its
// seed, its disk nor its job. Loading takes a machine that has not yet run, and gives it the state
// that booting would.
bool boot_save(struct machine *machine, const char *path, struct error *error);
bool boot_load(struct machine *machine, const char *path, struct error *error);
