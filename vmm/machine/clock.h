// The guest's time is virtual: it is computed from what the guest has executed, and never read from
// the host. `now_ns` is the time since the machine started. It only grows, so it also names a
// position in a run, and faults, deadlines and journal entries are all stamped with it.
//
// The user chooses what makes time pass. On clock `instructions` each instruction takes 1 ns. On
// clock `exits` only exits, such as system calls, take time; that is for KVM, which cannot count
// instructions. On clock `both` they both do. While the guest is idle, time jumps to the next
// event.
#pragma once

#include "vmm/base/fields.h"
#include "vmm/base/nanoseconds.h"
#include "vmm/journal/actions.h"

#include <time.h>

// What a system call or a trapped instruction costs on clock `exits`, and at most on `both`.
#define EXIT_COST_NS UINT64_C(10000)

// The wall clock starts at 2020-01-01 00:00:00 UTC.
#define WALL_START_NS (1577836800 * SECOND_NS)

struct clock {
    uint64_t now_ns, exits;
    uint64_t busy_ns;             // The part of `now_ns` that was not idle.
    uint64_t counts_instructions; // Whether instructions take time, as on every clock but `exits`.
    // What the guest's two clocks add to `now_ns`, modulo 2^64.
    uint64_t wall_offset_ns, monotonic_offset_ns;
    uint64_t slowness_ns; // What each instruction takes in addition to its 1 ns.
    // How fast the guest's clocks run, in millionths, and since when. A rate of 0 means that they
    // do not drift.
    uint64_t rate_ppm, rate_since_ns;
    uint64_t tsc_offset; // What a program's time-stamp counter adds to the monotonic clock.
};

extern const struct field clock_fields[];

// The first is `now_ns` itself. The other two are the guest's, which faults can make jump or drift.
enum clock_kind { CLOCK_KIND_ELAPSED, CLOCK_KIND_MONOTONIC, CLOCK_KIND_WALL };

uint64_t clock_read(const struct clock *clock, enum clock_kind kind);

// Returns the `now_ns` at which that clock will show `reading_ns`, provided that it does not jump.
// The result is at most NEVER_NS.
uint64_t clock_when(const struct clock *clock, enum clock_kind kind, uint64_t reading_ns);

// From now on the monotonic and wall clocks run at this rate.
void clock_set_rate(struct clock *clock, uint64_t rate_ppm);

// Moves the wall clock, no further back than 1970, and with `all` the monotonic clock too.
void clock_jump(struct clock *clock, int64_t by_ns, bool all);

struct timespec to_timespec(uint64_t ns);

// Reads the host's real clock. This is for measurements, time-outs and open leaks.
uint64_t host_clock_ns(enum clock_kind kind);
