// A snapshot is an immutable copy of a machine at one position. It consists of the root of the
// memory tree and the saved fields of the state. Taking one costs time and space only for the pages
// that were written since the last. It depends on no other snapshot, so snapshots can be deleted in
// any order.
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
    struct snapshot_cost cost; // It is filled in by whoever takes the machine's cost over.
};

struct machine_hashes {
    struct hash state; // Covers the memory and every field.
    struct hash memory, registers;
};

// Returns the machine's memory as a tree, without a new reference.
store_id machine_commit(struct machine *machine);

struct snapshot *snapshot_take(struct machine *machine);
void snapshot_destroy(struct snapshot *snapshot);

// Hands the machine a snapshot, or NULL, as its `recent` one.
void snapshot_keep_as_recent(struct machine *machine, struct snapshot *snapshot);

// Puts a machine back to a snapshot. It fails, and changes nothing, if the snapshot is of another
// program or if the machine's engine cannot run it.
bool snapshot_restore(const struct snapshot *snapshot, struct machine *machine,
                      struct error *error);

// Makes a new machine, called a branch, that starts from the snapshot.
struct machine *snapshot_branch(const struct snapshot *snapshot,
                                const struct machine_options *options, struct error *error);

// Checks that a snapshot from a file has a state that the VMM can safely run. Its image must have
// passed image_check(). The error names the field that is wrong.
bool snapshot_check(const struct snapshot *snapshot, struct error *error);

struct hash snapshot_hash(const struct snapshot *snapshot);
struct machine_hashes machine_hashes(struct machine *machine);
