// Every time and duration in the VMM is a count of nanoseconds, in a variable whose name ends in
// _ns.
#pragma once

#include <stdint.h>
#include <time.h>

#define SECOND_NS UINT64_C(1000000000)

// The time of something that will never happen. No time is later than this, which is some 146
// years, so the sum of two times cannot overflow.
#define NEVER_NS (UINT64_C(1) << 62)

// Reads the host's monotonic clock, to measure the VMM's own work. It must never reach a guest.
static inline uint64_t stopwatch_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}
