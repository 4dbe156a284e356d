// The part of the state that says how each source (journal/sources.h) is varied, and how far it has
// been read. A machine without PART_SOURCES has none of this, and no read of it is varied.
#pragma once

#include "vmm/base/fields.h"
#include "vmm/journal/sources.h"

struct machine;

enum { RANDOM_COUNTERS = 32 };

struct sources {
    struct variation variations[SOURCES];
    uint64_t reads[SOURCES];

    // Programs of different names count their random values apart, so the order in which they
    // happen to run does not change what each gets.
    uint64_t random_counts[RANDOM_COUNTERS];

    uint64_t jitter_ns;    // What the varied reads of the clock have added to it so far.
    uint64_t lead_ns;      // How far the last reading was ahead of the guest's own, modulo 2^64.
    uint64_t last_wall_ns; // The guest's own wall clock at the last read that got another date.
    uint64_t stalled_ns;   // For how long the schedule of a Linux guest has held the CPU up.
    uint64_t is_calm; // Only a variation may do so. The seed 0 sets this, and any other clears it.
    uint64_t tsc_offset; // What the seed adds to the time-stamp counter of a process in Linux.
};

extern const struct field sources_fields[];

struct reading {
    bool is_varied, is_steady;
    uint64_t seed;   // The seed of the variation.
    uint64_t stream; // A random stream that belongs to that seed and this read alone.
};

// Counts a read. `call` is a constant that tells the user how the value was taken.
struct reading sources_read(struct machine *machine, enum source source, const char *call);

// Whether a variation covers every read, as one from `--vary` does.
bool sources_is_varied(const struct machine *machine, enum source source);

// Whether the next read will be varied.
bool sources_is_next_varied(const struct machine *machine, enum source source);

// Returns a random stream that belongs to the seed of a source's variation.
uint64_t sources_stream(const struct machine *machine, enum source source);

// Carries out an ENTRY_VARY.
bool sources_vary(struct machine *machine, enum source source, const struct variation *variation,
                  struct error *error);
