#include "vmm/machine/echo.h"

#include "vmm/base/allocate.h"
#include "vmm/machine/run.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { MOST_HELD_BYTES = 16 << 20, HOLD_NS = 1000 * 1000 * 1000 };
enum { MOST_HELD_TICKS = 3000 / HOST_TICK_MS };

struct held_write {
    uint32_t descriptor, size; // the bytes follow
};

struct echo {
    volatile bool is_holding, is_second_attempt;
    volatile bool is_adding; // to what is held, which a tick must then leave alone
    volatile int held_ticks;
    bool has_lost_repeats; // the second attempt keeps them in `held`, as far as it can
    uint64_t release_ns;   // of busy time, or 0 before the first output
    uint8_t *held;         // never moves, since a signal handler reads it
    volatile size_t held_bytes;
    struct {
        uint64_t shown_bytes, repeated_bytes;
        uint64_t told_bytes; // of our own messages
        off_t start;         // the size that its file had at first, or -1 if it has no file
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
    if (holding_host &&
        !holding_host->echo
             ->is_second_attempt) // if the reader has stalled, a second signal ends the process
        show_held(holding_host);
    raise(signal);
}

// The size of the regular file that a descriptor writes at the end of, or else -1.
static off_t end_of_file(int descriptor, struct stat *status) {
    const bool is_at_end = fstat(descriptor, status) == 0 && S_ISREG(status->st_mode) &&
                           (fcntl(descriptor, F_GETFL) & O_APPEND ||
                            lseek(descriptor, 0, SEEK_CUR) == status->st_size);
    return is_at_end ? status->st_size : -1;
}

void echo_hold(struct host *host) {
    struct echo *echo = host->echo = allocate(sizeof *echo);
    echo->is_holding = true;
    echo->held = reserve(MOST_HELD_BYTES);
    madvise(echo->held, MOST_HELD_BYTES, MADV_NOHUGEPAGE);
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        echo->streams[descriptor].start = end_of_file(descriptor, &(struct stat){0});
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
    if (!echo || !echo->is_holding || !echo->release_ns)
        return NO_LIMIT;
    if (busy_ns < echo->release_ns)
        return echo->release_ns - busy_ns;
    release_in_run(machine);
    return NO_LIMIT;
}

void echo_tick(struct host *host) {
    struct echo *echo = host->echo;
    const int saved = errno;
    if (echo && echo->held_bytes && ++echo->held_ticks >= MOST_HELD_TICKS && !echo->is_adding &&
        !host->out_of_time)
        echo_release(host, &(struct error){0}); // a failure shows at the next write
    errno = saved;
}

// Returns false if there is no room.
static bool keep(struct echo *echo, int descriptor, const void *bytes, size_t size) {
    const struct held_write held = {descriptor, size};
    if (sizeof held + size > MOST_HELD_BYTES - echo->held_bytes)
        return false;
    memcpy(mempcpy(echo->held + echo->held_bytes, &held, sizeof held), bytes, size);
    echo->held_bytes += sizeof held + size;
    return true;
}

// Returns false if the bytes are to be shown now, after releasing what is held.
static bool hold(struct echo *echo, int descriptor, const void *bytes, size_t size) {
    echo->is_adding = true;
    const bool is_held = echo->is_holding && keep(echo, descriptor, bytes, size);
    echo->is_adding = false;
    return is_held;
}

void echo_tell(struct host *host, const char *text) {
    struct echo *echo = host->echo;
    if (echo) {
        echo->streams[STDERR_FILENO].told_bytes += strlen(text);
        if (hold(echo, STDERR_FILENO, text, strlen(text)))
            return;
    }
    echo_release(host, &(struct error){0}); // a failure shows at the next write
    fflush(stdout);
    fputs(text, stderr);
}

// Cuts what the first attempt wrote off the end of each stream's file, unless something else has
// written there too.
static void take_back(struct echo *echo) {
    struct stat files[STDERR_FILENO + 1] = {0};
    off_t ends[STDERR_FILENO + 1], written[STDERR_FILENO + 1];
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        ends[i] = end_of_file(i, &files[i]);
        written[i] = (off_t)(echo->streams[i].shown_bytes + echo->streams[i].told_bytes);
    }
    if (files[1].st_dev == files[2].st_dev && files[1].st_ino == files[2].st_ino)
        written[1] = written[2] = written[1] + written[2];
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        const off_t start = echo->streams[i].start;
        if (start >= 0 && ends[i] == start + written[i] && ftruncate(i, start) == 0 &&
            lseek(i, start, SEEK_SET) == start)
            echo->streams[i].shown_bytes = 0;
    }
}

bool echo_start_again(struct host *host) {
    struct echo *echo = host->echo;
    echo->is_adding = true;
    if (echo->is_holding)
        echo->streams[STDOUT_FILENO].shown_bytes = echo->streams[STDERR_FILENO].shown_bytes = 0;
    else
        take_back(echo);
    echo->held_bytes = 0;
    echo->is_holding = false;
    echo->is_second_attempt = true;
    return echo->streams[STDOUT_FILENO].shown_bytes || echo->streams[STDERR_FILENO].shown_bytes;
}

// The second attempt has not repeated what was shown. A person at a terminal can be told so, and
// then sees its output from the start. A program that reads a pipe would take both for one.
static bool begin_anew(struct host *host, struct error *error) {
    struct echo *echo = host->echo;
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++)
        if (echo->has_lost_repeats || (echo->streams[i].shown_bytes && !isatty(i)))
            return fail(error, "the program needed a whole kernel after its first output was "
                               "shown, and inside Linux it begins with other output; give --linux "
                               "to run it there from the start");
    fputs("dejavm: the program needed a whole kernel, so it was started again inside Linux. Its "
          "output there differs from that above, and follows from its start.\n",
          stderr);
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++)
        echo->streams[i].shown_bytes = echo->streams[i].repeated_bytes = 0;
    return show_held(host) || !errno || fail_to_write(error);
}

// Returns how many of the bytes are not to be shown, because the first attempt has shown them.
static size_t pass_repeated(struct machine *machine, int descriptor, const uint8_t *bytes,
                            size_t size) {
    struct echo *echo = machine->host->echo;
    __auto_type stream = &echo->streams[descriptor];
    const size_t count = min64(size, stream->shown_bytes - stream->repeated_bytes);
    if (!count)
        return 0;
    stream->repeated_bytes += count;
    XXH3_128bits_update(stream->repeated, bytes, count);
    echo->has_lost_repeats |= !isatty(descriptor) || !keep(echo, descriptor, bytes, count);
    if (stream->repeated_bytes < stream->shown_bytes ||
        XXH128_isEqual(XXH3_128bits_digest(stream->shown), XXH3_128bits_digest(stream->repeated)) ||
        begin_anew(machine->host, &machine->run->error))
        return count;
    machine->run->reason = STOP_ERROR;
    return size;
}

bool echo_finish(struct host *host, struct error *error) {
    const struct echo *echo = host->echo;
    for (int i = STDOUT_FILENO; echo && echo->is_second_attempt && i <= STDERR_FILENO; i++)
        if (echo->streams[i].repeated_bytes < echo->streams[i].shown_bytes)
            return begin_anew(host, error);
    return echo_release(host, error);
}

void echo_write(struct machine *machine, int descriptor, const uint8_t *bytes, size_t size) {
    struct echo *echo = machine->host->echo;
    struct run *run = machine->run;
    size_t passed = 0;
    if (echo && echo->is_second_attempt) {
        passed = pass_repeated(machine, descriptor, bytes, size);
    } else if (echo) {
        echo->streams[descriptor].shown_bytes += size;
        XXH3_128bits_update(echo->streams[descriptor].shown, bytes, size);
        if (!echo->release_ns)
            echo->release_ns = machine->state.clock.busy_ns + HOLD_NS;
        if (hold(echo, descriptor, bytes, size))
            return;
        release_in_run(machine);
    }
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
