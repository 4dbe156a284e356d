// Snapshots on disk.
#pragma once

#include "vmm/machine/snapshot.h"

// The file holds the image too, so it runs on with the original files gone. Of standard input it
// holds what has been read so far, or the whole string that the machine was given.
bool snapshot_save(const struct snapshot *snapshot, const char *path, struct error *error);
struct snapshot *snapshot_load(struct host *host, const char *path, struct error *error);

// A Linux machine's state at the end of its boot, which depends on neither its seed, its disk nor
// its job. Loading it takes a machine that has not yet run to the state that booting would give.
bool boot_save(struct machine *machine, const char *path, struct error *error);
bool boot_load(struct machine *machine, const char *path, struct error *error);
