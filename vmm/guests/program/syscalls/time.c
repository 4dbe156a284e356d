// Clocks and sleep. The process's CPU time is all the time that was not idle.
#include "vmm/guests/program/syscalls/calls.h"
#include "vmm/guests/program/threads.h"
#include "vmm/leaks/leaks.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>
#include <time.h>

enum { TICK_NS = 10000000, RETIRED_CLOCK = 10 };

static struct timeval to_timeval(uint64_t ns) {
    return (struct timeval){(time_t)(ns / SECOND_NS), (long)(ns % SECOND_NS / 1000)};
}

static uint64_t cpu_time_ns(const struct call *call) {
    return call->machine->state.clock.busy_ns;
}

static bool is_cpu_clock(int id) {
    return id < 0 || id == CLOCK_PROCESS_CPUTIME_ID || id == CLOCK_THREAD_CPUTIME_ID;
}

// Those that have a resolution of 1 ns, and that a thread can sleep on.
static bool is_fine_clock(int id) {
    return id == CLOCK_REALTIME || id == CLOCK_MONOTONIC || id == CLOCK_BOOTTIME || id == CLOCK_TAI;
}

static enum clock_kind kind_of(int id) {
    bool is_wall = id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE ||
                   id == CLOCK_REALTIME_ALARM || id == CLOCK_TAI;
    return is_wall ? CLOCK_KIND_WALL : CLOCK_KIND_MONOTONIC;
}

int64_t sys_clock_gettime(struct call *call) {
    int id = (int)call->argument[0];
    if (id > CLOCK_TAI)
        return -EINVAL;
    call_covers(call,
                id >= 0 && id != RETIRED_CLOCK &&
                    (id != CLOCK_THREAD_CPUTIME_ID || call->process->threads_created == 1),
                "for such a clock");
    struct timespec now = to_timespec(is_cpu_clock(id) ? cpu_time_ns(call)
                                                       : source_clock(call->machine, kind_of(id)));
    return call_put(call, call->argument[1], &now, sizeof now);
}

int64_t sys_clock_getres(struct call *call) {
    const struct timespec resolution = {0, 1};
    const int id = (int)call->argument[0];
    call_covers(call,
                is_fine_clock(id) || id == CLOCK_MONOTONIC_RAW || (id > 0 && is_cpu_clock(id)) ||
                    id > CLOCK_TAI,
                "for such a clock");
    return id > CLOCK_TAI
               ? -EINVAL
               : call_put_optional(call, call->argument[1], &resolution, sizeof resolution);
}

int64_t sys_gettimeofday(struct call *call) {
    struct timeval now = to_timeval(source_clock(call->machine, CLOCK_KIND_WALL));
    const struct timezone zone = {0};
    return call_put_optional(call, call->argument[0], &now, sizeof now) |
           call_put_optional(call, call->argument[1], &zone, sizeof zone);
}

int64_t sys_time(struct call *call) {
    int64_t seconds = (int64_t)(source_clock(call->machine, CLOCK_KIND_WALL) / SECOND_NS);
    return call_put_optional(call, call->argument[0], &seconds, sizeof seconds) ? -EFAULT : seconds;
}

int64_t sys_times(struct call *call) {
    struct tms used = {.tms_utime = (clock_t)(cpu_time_ns(call) / TICK_NS)};
    if (call_put_optional(call, call->argument[0], &used, sizeof used))
        return -EFAULT;
    return (int64_t)(source_clock(call->machine, CLOCK_KIND_MONOTONIC) / TICK_NS);
}

// Only Linux knows a process's resident size and its faults.
int64_t sys_getrusage(struct call *call) {
    call_covers(call, (int)call->argument[0] == RUSAGE_CHILDREN, "");
    struct rusage usage = {
        .ru_utime = to_timeval((int)call->argument[0] == RUSAGE_CHILDREN ? 0 : cpu_time_ns(call))};
    return call_put(call, call->argument[1], &usage, sizeof usage);
}

int64_t call_get_deadline(struct call *call, uint64_t address, bool is_absolute,
                          enum clock_kind kind, struct wait *wait) {
    struct timespec time;
    if (call_get(call, address, &time, sizeof time))
        return -EFAULT;
    if (time.tv_sec < 0 || (uint64_t)time.tv_nsec >= SECOND_NS)
        return -EINVAL;
    uint64_t ns = min64(time.tv_sec, 2 * NEVER_NS / SECOND_NS) * SECOND_NS + time.tv_nsec;
    wait->clock_kind = is_absolute ? kind : CLOCK_KIND_MONOTONIC;
    wait->deadline_ns =
        is_absolute ? ns : ns + clock_read(&call->machine->state.clock, CLOCK_KIND_MONOTONIC);
    return 0;
}

static int64_t sleep_on(struct call *call, uint64_t address, bool is_absolute,
                        enum clock_kind kind) {
    struct wait wait;
    int64_t problem = call_get_deadline(call, address, is_absolute, kind, &wait);
    if (!problem)
        thread_sleep(call->thread, wait.clock_kind, wait.deadline_ns);
    return problem;
}

int64_t sys_nanosleep(struct call *call) {
    return sleep_on(call, call->argument[0], false, CLOCK_KIND_MONOTONIC);
}

int64_t sys_clock_nanosleep(struct call *call) {
    int id = (int)call->argument[0];
    call_covers(call, is_fine_clock(id), "on such a clock");
    if (id > CLOCK_TAI || is_cpu_clock(id))
        return -EINVAL;
    return sleep_on(call, call->argument[2], call->argument[1] & TIMER_ABSTIME, kind_of(id));
}

int64_t sys_pause(struct call *call) {
    thread_sleep(call->thread, CLOCK_KIND_ELAPSED, UINT64_MAX);
    return -EINTR;
}
