// Asking the VMM for input stops the whole machine until the input comes, which may be never. So
// init asks only when a process reads or polls the pipe while it is empty.
//
// Every read() of the pipe sends SIGIO to its writer, and polls.c shows init each call that polls.
// A process can also sleep on the pipe unnoticed, as in splice(), so init searches for such
// processes. It searches less and less often, so that an idle guest stays cheap.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// The time between searches is the least pause, plus a fraction of the time since the last input.
enum { LEAST_PAUSE_MS = 10, PAUSE_DIVISOR = 4 };

// Looking up every descriptor that a server polls would slow the server down badly. So after a
// first allowance, such lookups may take only a fraction of the time. Once that is used up, a call
// is checked only for descriptor 0.
enum { LOOKUP_ALLOWANCE_NS = 10 * 1000 * 1000, LOOKUP_DIVISOR = 32 };

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long long now_ms(void) {
    return now_ns() / 1000000;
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
        input->has_ended =
            input->end < sizeof input->bytes && !hypercall(INIT_IS_BY_LINES, 0, 0, 0);
    }
    input->is_drained = false;
    ssize_t written = write(input->pipe, input->bytes + input->start, input->end - input->start);
    if (written > 0)
        input->start += written;
    bool is_broken = written < 0 && errno != EAGAIN;
    if (is_broken || input->end == 0 || (input->has_ended && input->start == input->end))
        finish(input);
}

static bool is_empty(int pipe) {
    int size = 0;
    unfiltered_call(SYS_ioctl, pipe, FIONREAD, (long)&size);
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

static bool asks_for_input(struct input *input, const struct call *call) {
    long long start_ns = now_ns();
    bool is_quick = input->lookup_ns > LOOKUP_ALLOWANCE_NS + start_ns / LOOKUP_DIVISOR;
    bool asks = call_asks_for_pipe(call, input->pipe, is_quick);
    input->lookup_ns += is_quick || asks ? 0 : now_ns() - start_ns;
    return asks;
}

void input_serve_poll(struct input *input, int listener) {
    struct call call;
    if (!polls_receive(listener, &call))
        return;
    if (input->pipe >= 0 && is_empty(input->pipe) && asks_for_input(input, &call))
        feed(input);
    polls_resume(listener, &call);
}

void input_serve(struct input *input, short events, bool was_read) {
    if (input->pipe < 0)
        return;
    if (events & POLLERR) // No reader is left.
        finish(input);
    else if (events & POLLOUT)
        feed(input); // NOLINT(bugprone-branch-clone): there are two reasons to feed
    else if (input->is_drained && (was_read || search_finds_waiter(input)))
        feed(input);
    else if (!input->is_drained && !input_events(input) && is_empty(input->pipe))
        note_drained(input); // The read that took the last byte has not asked for more.
}
