// Asking the VMM for input stops the whole machine until the input comes, which may be never. So
// init asks only when a process finds the pipe empty.
//
// Every read() of the pipe sends SIGIO to its writer. Waiting in poll() sends nothing, so init also
// searches for such waiters: ever more rarely, to keep an idle guest cheap.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

// The time between searches is the least pause, plus a fraction of the time since the last input.
enum { LEAST_PAUSE_MS = 10, PAUSE_DIVISOR = 4 };

static long long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static void plan_search(struct input *input) {
    long long now = now_ms();
    input->search_ms = now + LEAST_PAUSE_MS + (now - input->fed_ms) / PAUSE_DIVISOR;
}

static void note_drained(struct input *input) {
    input->is_drained = true;
    input->fed_ms = now_ms();
    plan_search(input);
}

void input_open(struct input *input, int pipe, pid_t command) {
    input->pipe = pipe;
    input->command = command;
    must(fcntl(pipe, F_SETOWN, getpid()), "watch", "standard input");
    must(fcntl(pipe, F_SETFL, O_NONBLOCK | O_ASYNC), "watch", "standard input");
    note_drained(input);
}

static void finish(struct input *input) {
    close(input->pipe);
    input->pipe = -1;
}

static void feed(struct input *input) {
    if (input->start == input->end) {
        input->start = 0;
        input->end = hypercall(INIT_READ, (long)input->bytes, sizeof input->bytes, 0);
    }
    input->is_drained = false;
    ssize_t written = write(input->pipe, input->bytes + input->start, input->end - input->start);
    if (written > 0)
        input->start += written;
    else if (input->end == 0 || errno != EAGAIN)
        finish(input);
}

static bool is_empty(int pipe) {
    int size = 0;
    ioctl(pipe, FIONREAD, &size);
    return size == 0;
}

short input_events(const struct input *input) {
    return input->start < input->end ? POLLOUT : 0;
}

int input_timeout_ms(const struct input *input) {
    if (input->pipe < 0 || !input->is_drained)
        return -1;
    long long left = input->search_ms - now_ms();
    // NOLINTNEXTLINE(bugprone-narrowing-conversions): it is clamped
    return left < 0 ? 0 : left > INT_MAX ? INT_MAX : left;
}

static bool search_finds_waiter(struct input *input) {
    if (now_ms() < input->search_ms)
        return false;
    bool is_found = pipe_has_waiter(input->pipe, input->command);
    plan_search(input);
    return is_found;
}

void input_serve(struct input *input, short events, bool was_read) {
    if (input->pipe < 0)
        return;
    if (events & POLLERR) // no reader is left
        finish(input);
    else if (events & POLLOUT)
        feed(input); // NOLINT(bugprone-branch-clone): there are two reasons to feed
    else if (input->is_drained && (was_read || search_finds_waiter(input)))
        feed(input);
    else if (!input->is_drained && !input_events(input) && is_empty(input->pipe))
        note_drained(input); // the read that took the last byte has not asked for more
}
