// The sources `clock` and `mtime`. The guest's own clocks are left alone, and only what a process
// is shown of them changes. So varying the clock moves no timer and no switch between threads.
//
// A varied clock shows a later date, and at each read it jumps a little ahead, as if the process
// had been held up. A steady clock shows the same whatever the timing, as far as it can.
#include "vmm/calls/parts.h"

#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define DAY_NS (86400 * SECOND_NS)
#define MILLISECOND_NS (SECOND_NS / 1000)
#define MICROSECOND_NS UINT64_C(1000)

// lua/dejavm/files/order.lua gives the user's files times between these two. Installed software has
// the first, and a directory the second.
#define OLDEST_FILE_NS (315532800 * SECOND_NS + DAY_NS)
#define NEWEST_FILE_NS (WALL_START_NS - DAY_NS)

#define IDLE_TICK_NS (250 * MILLISECOND_NS)
#define READS_IN_TICK 32768
#define BUSY_TICK_NS (10 * SECOND_NS)
#define ORIGIN_UNIT_NS (600 * SECOND_NS)
#define LONGEST_JUMP_NS (20 * MILLISECOND_NS)
#define FIRST_JITTER_NS (200 * MILLISECOND_NS)

// The date moves by more than a year, so that each part of it can change.
static uint64_t date_shift_ns(const struct machine *machine) {
    return 400 * DAY_NS + sources_stream(machine, SOURCE_CLOCK) % (2000 * DAY_NS);
}

// However often the clock is read, it gains at most a quarter on the time that has passed.
static struct reading read_clock(struct machine *machine, const char *call) {
    struct reading reading = sources_read(machine, SOURCE_CLOCK, call);
    uint64_t *jitter_ns = &machine->state.sources.jitter_ns;
    const uint64_t allowed_ns = FIRST_JITTER_NS + machine->state.clock.now_ns / 4;
    if (reading.is_varied && *jitter_ns < allowed_ns)
        *jitter_ns +=
            random_below(&reading.stream, min64((allowed_ns - *jitter_ns) / 8, LONGEST_JUMP_NS));
    return reading;
}

enum time_kind { TIME_OF_CPU, TIME_SINCE_BOOT, TIME_OF_DAY };

// Returns what a clock that now shows `ns` showed at power-on, rounded so far that it is the same
// at every read.
static uint64_t steady_origin_ns(const struct machine *machine, uint64_t ns) {
    const uint64_t rounded_ns = ns + ORIGIN_UNIT_NS / 2 - machine->state.clock.now_ns;
    return (int64_t)rounded_ns < 0 ? 0 : rounded_ns - rounded_ns % ORIGIN_UNIT_NS;
}

// A steady clock must move, or a program that waits for it would never end. But it should not show
// how long anything took. So it counts sleep coarsely, and work and its own reads very coarsely. It
// never shows 0, which no real clock does and at which Go's runtime gives up.
static uint64_t steady_ns(const struct machine *machine, enum time_kind kind, uint64_t ns) {
    const struct state *state = &machine->state;
    const uint64_t busy_ns = state->clock.busy_ns,
                   idle_ns = state->clock.now_ns -
                             min64(state->clock.now_ns, busy_ns + state->sources.stalled_ns),
                   own_ns = busy_ns - busy_ns % BUSY_TICK_NS +
                            (state->sources.reads[SOURCE_CLOCK] / READS_IN_TICK + 1) * IDLE_TICK_NS;
    if (kind == TIME_OF_CPU)
        return own_ns;
    return steady_origin_ns(machine, ns) + own_ns + idle_ns - idle_ns % IDLE_TICK_NS;
}

static uint64_t shown_ns(struct machine *machine, struct reading reading, enum time_kind kind,
                         uint64_t ns) {
    return reading.is_steady ? steady_ns(machine, kind, ns) : ns + machine->state.sources.jitter_ns;
}

static uint64_t show_time(struct machine *machine, struct reading reading, enum time_kind kind,
                          uint64_t ns) {
    const uint64_t shown = shown_ns(machine, reading, kind, ns);
    if (kind != TIME_OF_CPU)
        machine->state.sources.lead_ns = shown - ns;
    if (kind != TIME_OF_DAY || !reading.is_varied)
        return shown;
    machine->state.sources.last_wall_ns = ns;
    return shown + date_shift_ns(machine);
}

// Changes a struct timespec or timeval in memory, whose second member is in units of `unit_ns`.
static void show_in_memory(struct machine *machine, struct reading reading, enum time_kind kind,
                           uint64_t address, uint64_t unit_ns) {
    uint64_t time[2];
    if (!address || !guest_read(machine, address, time, sizeof time, 0))
        return;
    const uint64_t own_ns = time[0] * SECOND_NS + time[1] * unit_ns,
                   ns = show_time(machine, reading, kind, own_ns);
    if (ns != own_ns)
        guest_write(machine, address, (uint64_t[]){ns / SECOND_NS, ns % SECOND_NS / unit_ns},
                    sizeof time, RIGHT_WRITE);
}

static enum time_kind kind_of_clock(int id) {
    if (id < 0 || id == CLOCK_PROCESS_CPUTIME_ID || id == CLOCK_THREAD_CPUTIME_ID)
        return TIME_OF_CPU;
    const bool is_wall = id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE ||
                         id == CLOCK_REALTIME_ALARM || id == CLOCK_TAI;
    return is_wall ? TIME_OF_DAY : TIME_SINCE_BOOT;
}

void vary_clock(struct machine *machine, const struct caller *caller, struct cpu *cpu,
                const struct passage *passage) {
    (void)caller;
    const uint64_t tick_ns = 10 * MILLISECOND_NS;
    const struct reading reading = read_clock(machine, syscall_name(passage->number));
    uint64_t *gpr = cpu->gpr;
    if (passage->number == SYS_clock_gettime) {
        show_in_memory(machine, reading, kind_of_clock((int)gpr[RDI]), gpr[RSI], 1);
    } else if (passage->number == SYS_gettimeofday) {
        show_in_memory(machine, reading, TIME_OF_DAY, gpr[RDI], MICROSECOND_NS);
    } else if (passage->number == SYS_getrusage) {
        show_in_memory(machine, reading, TIME_OF_CPU, gpr[RSI], MICROSECOND_NS);
        show_in_memory(machine, reading, TIME_OF_CPU, gpr[RSI] + offsetof(struct rusage, ru_stime),
                       MICROSECOND_NS);
    } else if (passage->number == SYS_times) {
        gpr[RAX] = shown_ns(machine, reading, TIME_OF_CPU, gpr[RAX] * tick_ns) / tick_ns;
    } else if (reading.is_varied || reading.is_steady) {
        gpr[RAX] = show_time(machine, reading, TIME_OF_DAY, gpr[RAX] * SECOND_NS) / SECOND_NS;
        if (gpr[RDI])
            guest_write(machine, gpr[RDI], &gpr[RAX], sizeof gpr[RAX], RIGHT_WRITE);
    }
}

// A variation takes the place of what the machine's seed adds to the counter.
uint64_t calls_vary_tsc(struct machine *machine, uint64_t value) {
    const struct reading reading = read_clock(machine, "rdtsc");
    if (reading.is_varied)
        return shown_ns(machine, reading, TIME_SINCE_BOOT,
                        value - machine->state.clock.tsc_offset + MILLISECOND_NS);
    return shown_ns(machine, reading, TIME_SINCE_BOOT, value + machine->state.sources.tsc_offset);
}

// Returns the address of the struct timespec, or 0 if the call has no absolute deadline.
static uint64_t find_deadline(const struct cpu *cpu, uint64_t number) {
    const uint64_t *gpr = cpu->gpr, operation = gpr[RSI] & FUTEX_CMD_MASK & UINT32_MAX;
    switch (number) {
    case SYS_futex:
        return operation == FUTEX_WAIT_BITSET || operation == FUTEX_LOCK_PI ? gpr[R10] : 0;
    case SYS_clock_nanosleep:
        return gpr[RSI] & TIMER_ABSTIME ? gpr[RDX] : 0;
    case SYS_timer_settime:
    case SYS_timerfd_settime:
        return gpr[RSI] & TIMER_ABSTIME ? gpr[RDX] + offsetof(struct itimerspec, it_value) : 0;
    case SYS_mq_timedsend:
    case SYS_mq_timedreceive:
        return gpr[R8];
    default:
        return 0;
    }
}

// The call may not say which clock it means. But a deadline that was computed from a shifted date
// lies so far ahead that it cannot be mistaken for another.
void translate_deadline(struct machine *machine, const struct cpu *cpu, struct passage *passage) {
    const struct sources *sources = &machine->state.sources;
    uint64_t time[2];
    if (!sources->lead_ns && !sources->last_wall_ns)
        return;
    const uint64_t address = find_deadline(cpu, passage->number);
    if (!address || !guest_read(machine, address, time, sizeof time, 0) || !(time[0] | time[1]) ||
        time[0] >= NEVER_NS / SECOND_NS || time[1] >= SECOND_NS)
        return;
    uint64_t ns = time[0] * SECOND_NS + time[1];
    if (sources->last_wall_ns && ns > sources->last_wall_ns + date_shift_ns(machine) / 2)
        ns -= date_shift_ns(machine);
    ns -= sources->lead_ns;
    const struct timespec own = to_timespec((int64_t)ns > 0 ? ns : 1);
    calls_patch(machine, passage, address, &own, sizeof own);
}

// The times of a file that the guest has written follow the date. But one that is a whole second,
// or that lies outside this run, was chosen by a process, as with `touch -d`.
static uint64_t show_new_time(struct machine *machine, struct reading reading, uint64_t ns,
                              uint64_t changed_ns) {
    if (ns % SECOND_NS == 0 || ns > changed_ns + machine->state.clock.now_ns ||
        ns + machine->state.clock.now_ns < changed_ns)
        return ns;
    return reading.is_varied ? ns + date_shift_ns(machine) : ns - ns % DAY_NS;
}

// The user's files get older by up to a few years, and keep their order.
static uint64_t show_old_time(struct machine *machine, uint64_t ns) {
    const uint64_t share = sources_stream(machine, SOURCE_MTIME) % 100000 + 20000; // In millionths.
    return ns <= OLDEST_FILE_NS
               ? ns
               : ns - (uint64_t)((__uint128_t)(ns - OLDEST_FILE_NS) * share / 1000000);
}

void vary_file_times(struct machine *machine, const struct caller *caller, struct cpu *cpu,
                     const struct passage *passage) {
    (void)caller;
    const bool is_extended = passage->number == SYS_statx;
    const uint64_t status = cpu->gpr[is_extended                         ? R8
                                     : passage->number == SYS_newfstatat ? RDX
                                                                         : RSI],
                   address = status + (is_extended ? offsetof(struct statx, stx_atime)
                                                   : offsetof(struct stat, st_atim));
    // Both structs have their times in a row, with that of the last change as the third.
    struct timespec times[4];
    const size_t size = (is_extended ? 4 : 3) * sizeof *times;
    if (!guest_read(machine, address, times, size, 0))
        return;
    const uint64_t changed_ns = times[2].tv_sec * SECOND_NS + times[2].tv_nsec;
    const bool is_new = changed_ns > NEWEST_FILE_NS;
    if (changed_ns <= OLDEST_FILE_NS)
        return;
    const struct reading reading =
        sources_read(machine, is_new ? SOURCE_CLOCK : SOURCE_MTIME, syscall_name(passage->number));
    if (!reading.is_varied && !(is_new && reading.is_steady))
        return;
    for (size_t i = 0; i < size / sizeof *times; i++) {
        const uint64_t ns = times[i].tv_sec * SECOND_NS + times[i].tv_nsec;
        if (times[i].tv_sec > 0)
            times[i] = to_timespec(is_new ? show_new_time(machine, reading, ns, changed_ns)
                                          : show_old_time(machine, ns));
    }
    guest_write(machine, address, times, size, RIGHT_WRITE);
}
