// A snapshot is a root of the memory tree and the saved fields. It costs the pages written since
// the last one, depends on no other snapshot, and can be deleted at any time.
#pragma once

#include "vmm/machine/machine.h"

struct snapshot {
    struct host *host;
    struct image *image;
    struct history *histories[HISTORIES];
    struct progress progress;
    bool counts_instructions;
    store_id root;
    struct buffer fields;
};

struct machine_hashes {
    struct hash state; // memory and every field
    struct hash memory, registers;
};

struct snapshot *snapshot_take(struct machine *machine);
void snapshot_destroy(struct snapshot *snapshot);

// Fails, changing nothing, for a snapshot of another program or one that the engine cannot run.
bool snapshot_restore(const struct snapshot *snapshot, struct machine *machine,
                      struct error *error);

struct machine *snapshot_branch(const struct snapshot *snapshot,
                                const struct machine_options *options, struct error *error);

// Whether a snapshot from outside keeps all that a machine takes for granted. Its image must have
// passed image_check(). The error names the field.
bool snapshot_check(const struct snapshot *snapshot, struct error *error);

struct hash snapshot_hash(const struct snapshot *snapshot);
struct machine_hashes machine_hashes(struct machine *machine);
