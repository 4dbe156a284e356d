// A recording holds what is needed to repeat a run. It is made of intervals. An interval is a part
// of the run that starts where its parent interval ended. It has the journal entries of that part,
// and the position and the hash at its end, which a replay must arrive at.
//
// A script can restore snapshots and run on from them, so an interval can have several children,
// and they form a tree. An interval with no parent is an origin, and holds a whole state to start
// from. docs/formats.md describes the file.
#pragma once

#include "vmm/machine/snapshot.h"

enum interval_flag {
    INTERVAL_ECHOES = 1,          // The guest's output was shown to the user.
    INTERVAL_IS_BEFORE_INPUT = 2, // Its state is the last one before the guest first read input.
    INTERVAL_HAS_LIFE = 4,        // It has a struct life.
    INTERVAL_BEGINS_ROUND = 8, // The world has stopped for its script since the previous interval.
    INTERVAL_FLAGS = 15
};

// A life of a node in a world lasts from one power-on to the next power-off. Each starts at an
// origin, which says whose life it is.
struct life {
    struct buffer node;
    uint64_t number;   // It is 1 for the node's first life.
    int64_t offset_ns; // The world's time minus the machine's.
};

// The time and the hashes at which a script left the last world that it ran.
struct world_end {
    uint64_t time_ns;
    struct hash state, memory, registers;
};

struct interval_end {
    uint64_t entry_count; // The number of journal entries since the machine started.
    uint64_t time_ns, exits, instructions, rip;
    struct hash hash;
};

struct interval {
    uint64_t parent; // The parent's number, counted from 1, or 0 for an origin.
    uint64_t flags;
    struct interval_end end;
    struct life life;
    struct buffer printed;  // What the script printed before this interval.
    struct snapshot *state; // The state at its end, or NULL if that is not stored.
};

struct recording {
    uint64_t status, seed, is_script;
    bool has_world;
    struct world_end world;
    // What the embedder needs to make that world again. May be empty.
    struct buffer world_description;
    struct buffer engine, reason;
    struct buffer command; // Each word ends with NUL.
    struct buffer printed; // What the script printed after the last interval.
    struct {
        struct interval *items;
        size_t count, capacity;
    } intervals;
    struct history *entries; // A record for each interval, packed as in vmm/journal/replay.h.
};

bool recording_save(const struct recording *recording, const char *path, struct error *error);

// Leaves nothing to free when it fails.
bool recording_load(struct recording *recording, struct host *host, const char *path,
                    struct error *error);
void recording_free(struct recording *recording);
