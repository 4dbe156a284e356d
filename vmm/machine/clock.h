// Virtual time. `now_ns` only grows, and grows at every exit or instruction, so it also names a
// position in a run: faults, deadlines and journal entries are all stamped with it.
#pragma once

#include "vmm/base/fields.h"
#include "vmm/base/nanoseconds.h"
#include "vmm/journal/actions.h"

#include <time.h>

// What a system call or a trapped instruction costs on clocks `exits` and `both`.
#define EXIT_COST_NS UINT64_C(10000)

// The wall clock starts at 2020-01-01 00:00:00 UTC.
#define WALL_START_NS (1577836800 * SECOND_NS)

struct clock {
    uint64_t now_ns, exits;
    uint64_t busy_ns;                             // the part of `now_ns` that was not idle
    uint64_t counts_instructions;                 // each takes 1 ns, as on every clock but `exits`
    uint64_t wall_offset_ns, monotonic_offset_ns; // from `now_ns`, modulo 2^64
    uint64_t slowness_ns;                         // that each instruction takes beyond its one
    uint64_t rate_ppm, rate_since_ns;             // how fast a node's crystal runs; 0 if it is true
    uint64_t tsc_offset; // of a program's time-stamp counter, from the monotonic clock
};

extern const struct field clock_fields[];

enum clock_kind { CLOCK_KIND_ELAPSED, CLOCK_KIND_MONOTONIC, CLOCK_KIND_WALL };

uint64_t clock_read(const struct clock *clock, enum clock_kind kind);

// The `now_ns` at which that clock will show `reading_ns`, if it does not jump; at most NEVER_NS.
uint64_t clock_when(const struct clock *clock, enum clock_kind kind, uint64_t reading_ns);

// From now on the monotonic and wall clocks run at this rate.
void clock_set_rate(struct clock *clock, uint64_t rate_ppm);

// Moves the wall clock, no further back than 1970, and with `all` the monotonic clock too.
void clock_jump(struct clock *clock, int64_t by_ns, bool all);

struct timespec to_timespec(uint64_t ns);

// The host's clock, for measurements and leaks.
uint64_t host_clock_ns(enum clock_kind kind);
