#include "vmm/echo.h"

#include "vmm/base/allocate.h"
#include "vmm/run.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

enum { MOST_HELD_BYTES = 16 << 20, HOLD_NS = 1000 * 1000 * 1000 };

struct held_write {
    uint32_t descriptor, size; // the bytes follow
};

struct echo {
    bool is_holding, is_second_attempt;
    uint64_t release_ns; // of busy time
    uint8_t *held;       // never moves, since a signal handler reads it
    volatile size_t held_bytes;
    struct {
        uint64_t shown_bytes, repeated_bytes;
        XXH3_state_t *shown, *repeated;
    } streams[STDERR_FILENO + 1];
};

// A signal handler can be given nothing, so this is a global.
static struct host *volatile holding_host;

// A reader that has stalled or gone must not keep a run from ending, so this gives up when the host
// is out of time. It sets errno if it fails otherwise, and else clears it.
static bool write_all(const struct host *host, int descriptor, const uint8_t *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(descriptor, bytes + done, size - done);
        done += written > 0 ? written : 0;
        if (done < size && host->out_of_time) {
            errno = 0;
            return false;
        }
        if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (written < 0 && errno != EINTR)
            return false;
    }
    return true;
}

static bool show_held(struct host *host) {
    struct echo *echo = host->echo;
    const size_t end = echo->held_bytes;
    echo->held_bytes = 0;
    struct held_write held;
    for (size_t at = 0; at < end; at += sizeof held + held.size) {
        memcpy(&held, echo->held + at, sizeof held);
        if (!write_all(host, (int)held.descriptor, echo->held + at + sizeof held, held.size))
            return false;
    }
    return true;
}

static void show_held_and_end(int signal) {
    if (holding_host) // if the reader has stalled, a second signal ends the process
        show_held(holding_host);
    raise(signal);
}

void echo_hold(struct host *host) {
    struct echo *echo = host->echo = allocate(sizeof *echo);
    echo->is_holding = true;
    echo->held = reserve(MOST_HELD_BYTES);
    madvise(echo->held, MOST_HELD_BYTES, MADV_NOHUGEPAGE);
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        XXH3_128bits_reset(echo->streams[descriptor].shown = XXH3_createState());
        XXH3_128bits_reset(echo->streams[descriptor].repeated = XXH3_createState());
    }
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = show_held_and_end,
                                     .sa_flags = SA_RESETHAND | SA_NODEFER};
    struct sigaction old;
    holding_host = host;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(signals[i], &action, NULL);
}

static bool fail_to_write(struct error *error) {
    return fail_errno(error, "cannot write the guest's output");
}

bool echo_release(struct host *host, struct error *error) {
    if (!host->echo || !host->echo->is_holding)
        return true;
    host->echo->is_holding = false;
    return show_held(host) || !errno || fail_to_write(error);
}

static void release_in_run(struct machine *machine) {
    if (!echo_release(machine->host, &machine->run->error))
        machine->run->reason = STOP_ERROR;
}

uint64_t echo_release_if_due(struct machine *machine) {
    const struct echo *echo = machine->host->echo;
    const uint64_t busy_ns = machine->state.clock.busy_ns;
    if (!echo || !echo->held_bytes)
        return NO_LIMIT;
    if (busy_ns < echo->release_ns)
        return echo->release_ns - busy_ns;
    release_in_run(machine);
    return NO_LIMIT;
}

// Returns false if the bytes are to be shown now.
static bool hold(struct machine *machine, int descriptor, const uint8_t *bytes, size_t size) {
    struct echo *echo = machine->host->echo;
    const struct held_write held = {descriptor, size};
    echo->streams[descriptor].shown_bytes += size;
    XXH3_128bits_update(echo->streams[descriptor].shown, bytes, size);
    if (sizeof held + size > MOST_HELD_BYTES - echo->held_bytes)
        release_in_run(machine);
    if (!echo->is_holding)
        return false;
    if (!echo->held_bytes)
        echo->release_ns = machine->state.clock.busy_ns + HOLD_NS;
    memcpy(mempcpy(echo->held + echo->held_bytes, &held, sizeof held), bytes, size);
    echo->held_bytes += sizeof held + size;
    return true;
}

bool echo_start_again(struct host *host) {
    struct echo *echo = host->echo;
    if (echo->is_holding)
        echo->streams[STDOUT_FILENO].shown_bytes = echo->streams[STDERR_FILENO].shown_bytes = 0;
    echo->held_bytes = 0;
    echo->is_holding = false;
    echo->is_second_attempt = true;
    return echo->streams[STDOUT_FILENO].shown_bytes || echo->streams[STDERR_FILENO].shown_bytes;
}

static bool fail_to_repeat(struct error *error) {
    return fail(error, "the program needed a whole kernel after its first output was shown, and "
                       "inside Linux it begins with other output; give --linux to run it there "
                       "from the start");
}

// Returns how many of the bytes the first attempt has shown already.
static size_t pass_repeated(struct machine *machine, int descriptor, const uint8_t *bytes,
                            size_t size) {
    __auto_type stream = &machine->host->echo->streams[descriptor];
    const size_t count = min64(size, stream->shown_bytes - stream->repeated_bytes);
    stream->repeated_bytes += count;
    XXH3_128bits_update(stream->repeated, bytes, count);
    if (!count || stream->repeated_bytes < stream->shown_bytes ||
        XXH128_isEqual(XXH3_128bits_digest(stream->shown), XXH3_128bits_digest(stream->repeated)))
        return count;
    fail_to_repeat(&machine->run->error);
    machine->run->reason = STOP_ERROR;
    return size;
}

bool echo_finish(struct host *host, struct error *error) {
    const struct echo *echo = host->echo;
    for (int i = STDOUT_FILENO; echo && echo->is_second_attempt && i <= STDERR_FILENO; i++)
        if (echo->streams[i].repeated_bytes < echo->streams[i].shown_bytes)
            return fail_to_repeat(error);
    return echo_release(host, error);
}

void echo_write(struct machine *machine, int descriptor, const uint8_t *bytes, size_t size) {
    const struct echo *echo = machine->host->echo;
    struct run *run = machine->run;
    size_t passed = 0;
    if (echo && echo->is_second_attempt)
        passed = pass_repeated(machine, descriptor, bytes, size);
    else if (echo && hold(machine, descriptor, bytes, size))
        return;
    fflush(stdout); // what a script printed comes first
    if (run->reason == STOP_TIMEOUT ||
        write_all(machine->host, descriptor, bytes + passed, size - passed))
        return;
    run->reason = errno ? STOP_ERROR : STOP_TIMEOUT; // the machine stays whole
    if (errno)
        fail_to_write(&run->error);
}

void echo_destroy(struct host *host) {
    struct echo *echo = host->echo;
    holding_host = NULL;
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        XXH3_freeState(echo->streams[descriptor].shown);
        XXH3_freeState(echo->streams[descriptor].repeated);
    }
    munmap(echo->held, MOST_HELD_BYTES);
    free(echo);
}
