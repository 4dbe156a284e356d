#include "vmm/machine/clock.h"

#include "vmm/machine/makeup.h"

const struct field clock_fields[] = {
    FIELD_BELOW(struct clock, now_ns, COUNT_LIMIT),
    FIELD_BELOW(struct clock, exits, COUNT_LIMIT),
    FIELD_BELOW(struct clock, busy_ns, COUNT_LIMIT),
    FIELD_FLAG(struct clock, counts_instructions),
    FIELD(struct clock, wall_offset_ns),
    FIELD(struct clock, monotonic_offset_ns),
    FIELD_BELOW(struct clock, slowness_ns, MAX_SLOWNESS_NS),
    FIELD_BELOW(struct clock, rate_ppm, MAX_RATE_PPM + 1),
    FIELD(struct clock, rate_since_ns),
    FIELD_OF_PART(struct clock, tsc_offset, PART_SEEDED_TSC),
    {0},
};

// Returns how far the guest's clocks have run ahead since their rate was set, modulo 2^64.
static uint64_t drift_ns(const struct clock *clock) {
    uint64_t passed_ns = clock->now_ns - clock->rate_since_ns;
    return clock->rate_ppm
               ? (uint64_t)((__uint128_t)passed_ns * clock->rate_ppm / TRUE_RATE_PPM) - passed_ns
               : 0;
}

void clock_set_rate(struct clock *clock, uint64_t rate_ppm) {
    clock->wall_offset_ns += drift_ns(clock);
    clock->monotonic_offset_ns += drift_ns(clock);
    clock->rate_ppm = rate_ppm;
    clock->rate_since_ns = clock->now_ns;
}

// Returns how long it takes the guest's clocks to advance by `reading_ns`. The fraction of a
// nanosecond that they have already gained is subtracted. Otherwise a timer would fire a nanosecond
// sooner or later, depending on when this was last asked.
static uint64_t clock_span_ns(const struct clock *clock, uint64_t reading_ns) {
    __uint128_t span_ns = reading_ns;
    if (clock->rate_ppm) {
        uint64_t begun_ppm =
            (__uint128_t)(clock->now_ns - clock->rate_since_ns) * clock->rate_ppm % TRUE_RATE_PPM;
        span_ns = (span_ns * TRUE_RATE_PPM - begun_ppm + clock->rate_ppm - 1) / clock->rate_ppm;
    }
    return span_ns < NEVER_NS ? (uint64_t)span_ns : NEVER_NS;
}

uint64_t clock_read(const struct clock *clock, enum clock_kind kind) {
    if (kind == CLOCK_KIND_ELAPSED)
        return clock->now_ns;
    return clock->now_ns + drift_ns(clock) +
           (kind == CLOCK_KIND_WALL ? clock->wall_offset_ns : clock->monotonic_offset_ns);
}

uint64_t clock_when(const struct clock *clock, enum clock_kind kind, uint64_t reading_ns) {
    uint64_t reading_now = clock_read(clock, kind);
    if (reading_ns <= reading_now)
        return clock->now_ns;
    return min64(clock->now_ns + clock_span_ns(clock, reading_ns - reading_now), NEVER_NS);
}

void clock_jump(struct clock *clock, int64_t by_ns, bool all) {
    uint64_t wall = clock_read(clock, CLOCK_KIND_WALL);
    clock->wall_offset_ns += by_ns < 0 ? -min64(-(uint64_t)by_ns, wall) : (uint64_t)by_ns;
    if (all && by_ns > 0)
        clock->monotonic_offset_ns += by_ns;
}

struct timespec to_timespec(uint64_t ns) {
    return (struct timespec){(time_t)(ns / SECOND_NS), (long)(ns % SECOND_NS)};
}

uint64_t host_clock_ns(enum clock_kind kind) {
    struct timespec now;
    clock_gettime(kind == CLOCK_KIND_WALL ? CLOCK_REALTIME : CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}
