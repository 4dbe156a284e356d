// A recording is a tree of intervals. Each is a stretch of a run: from where its parent ended, with
// its entries, to a position and a hash. An interval without a parent is an origin, and holds a
// state to start from. docs/formats.md describes the file.
#pragma once

#include "vmm/machine/snapshot.h"

enum interval_flag {
    INTERVAL_ECHOES = 1,
    INTERVAL_IS_BEFORE_INPUT = 2,
    INTERVAL_HAS_LIFE = 4,
    INTERVAL_BEGINS_ROUND = 8, // a world has stopped for its script since the interval before
    INTERVAL_FLAGS = 15
};

// Of an origin at which a world's node is turned on.
struct life {
    struct buffer node;
    uint64_t number;   // 1 for the first time
    int64_t offset_ns; // the world's time minus the machine's
};

// How a script left the world that it ran last.
struct world_end {
    uint64_t time_ns;
    struct hash state, memory, registers;
};

struct interval_end {
    uint64_t entry_count; // in the whole history of the machine
    uint64_t time_ns, exits, instructions, rip;
    struct hash hash;
};

struct interval {
    uint64_t parent; // counted from 1
    uint64_t flags;
    struct interval_end end;
    struct life life;
    struct buffer printed;  // by the script, before the interval
    struct snapshot *state; // at its end, or NULL
};

struct recording {
    uint64_t status, seed, is_script;
    bool has_world;
    struct world_end world;
    struct buffer world_description; // what the embedder needs to make that world again, or nothing
    struct buffer engine, reason;
    struct buffer command; // each word ends with NUL
    struct buffer printed; // after the last interval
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
