// A process can ask whether a pipe has data without reading it or sleeping on it, and Linux then
// tells the writer nothing. So a seccomp filter stops each such call until init has seen it.
#include "init.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// From <linux/filter.h> and <linux/seccomp.h>, which musl does not come with.
struct filter_step {
    uint16_t operation;
    uint8_t skip_if_true, skip_if_false;
    uint32_t operand;
};

struct call_data {
    uint32_t number, architecture;
    uint64_t address, arguments[6];
};

struct notification {
    uint64_t id;
    uint32_t thread, flags;
    struct call_data call;
};

struct response {
    uint64_t id, value;
    uint32_t error, flags;
};

#define RECEIVE _IOWR('!', 0, struct notification)
#define RESPOND _IOWR('!', 1, struct response)
enum { SET_MODE_FILTER = 1, NEW_LISTENER = 8, CONTINUE = 1 };
enum { LOAD = 0x20, AND = 0x54, IF_EQUAL = 0x15, RETURN = 6 };
enum { ALLOW = 0x7fff0000, NOTIFY = 0x7fc00000 };

// Init passes this value as the sixth argument of its own calls, and the filter lets those through.
// It is odd, so it cannot equal a pointer that a program passes there.
enum { EXEMPTION = 0x1e17ca11 };

// A call is stopped if it passes every test of a rule. A test compares a word of the call, under a
// mask, with a value.
struct test {
    uint32_t offset, mask, value;
};

#define CALL(name) offsetof(struct call_data, number), UINT32_MAX, name
#define ARGUMENT(index, value) offsetof(struct call_data, arguments[index]), UINT32_MAX, value
#define FLAG(index, flag) offsetof(struct call_data, arguments[index]), flag, flag

enum { MOST_TESTS = 4 };

// A non-blocking read would fail before init could feed the pipe, and there are too many reads to
// intercept them all. So the filter intercepts the calls that make descriptor 0 non-blocking
// instead.
static const struct test rules[][MOST_TESTS] = {
    {{CALL(SYS_poll)}},
    {{CALL(SYS_ppoll)}},
    {{CALL(SYS_select)}},
    {{CALL(SYS_pselect6)}},
    {{CALL(SYS_epoll_wait)}},
    {{CALL(SYS_epoll_pwait)}},
    {{CALL(EPOLL_PWAIT2)}},
    {{CALL(SYS_ioctl)}, {ARGUMENT(1, FIONREAD)}},
    {{CALL(SYS_ioctl)}, {ARGUMENT(1, FIONBIO)}, {ARGUMENT(0, STDIN_FILENO)}},
    {{CALL(SYS_fcntl)}, {ARGUMENT(1, F_SETFL)}, {ARGUMENT(0, STDIN_FILENO)}, {FLAG(2, O_NONBLOCK)}},
};

enum { RULES = sizeof rules / sizeof *rules, TEST_STEPS = 3, ANSWER_STEPS = 4 };

// Writes the filter's steps for one rule, and returns the end of those steps. A test that fails
// jumps to that end, where the next rule starts.
static struct filter_step *compile_rule(struct filter_step *step, const struct test *tests) {
    int count = 0;
    while (count < MOST_TESTS && tests[count].mask)
        count++;
    for (int i = 0; i < count; i++) {
        uint8_t rest = (count - 1 - i) * TEST_STEPS + ANSWER_STEPS;
        *step++ = (struct filter_step){LOAD, .operand = tests[i].offset};
        *step++ = (struct filter_step){AND, .operand = tests[i].mask};
        *step++ = (struct filter_step){IF_EQUAL, .skip_if_false = rest, .operand = tests[i].value};
    }
    *step++ = (struct filter_step){LOAD, .operand = offsetof(struct call_data, arguments[5])};
    *step++ = (struct filter_step){IF_EQUAL, .skip_if_true = 1, .operand = EXEMPTION};
    *step++ = (struct filter_step){RETURN, .operand = NOTIFY};
    *step++ = (struct filter_step){RETURN, .operand = ALLOW};
    return step;
}

int polls_open(void) {
    struct filter_step steps[RULES * (MOST_TESTS * TEST_STEPS + ANSWER_STEPS) + 1], *end = steps;
    for (int i = 0; i < RULES; i++)
        end = compile_rule(end, rules[i]);
    *end++ = (struct filter_step){RETURN, .operand = ALLOW};
    struct {
        uint16_t count;
        const struct filter_step *steps;
    } filter = {end - steps, steps};
    return (int)syscall(SYS_seccomp, SET_MODE_FILTER, NEW_LISTENER, &filter);
}

long unfiltered_call(long number, long first, long second, long third) {
    return syscall(number, first, second, third, 0L, 0L, (long)EXEMPTION);
}

bool polls_receive(int listener, struct call *call) {
    struct notification stopped = {0};
    if (ioctl(listener, (int)RECEIVE, &stopped) < 0)
        return false;
    const uint64_t *arguments = stopped.call.arguments;
    *call = (struct call){(pid_t)stopped.thread,
                          stopped.call.number,
                          {arguments[0], arguments[1], arguments[2]},
                          stopped.id};
    return true;
}

void polls_resume(int listener, const struct call *call) {
    ioctl(listener, (int)RESPOND, &(struct response){.id = call->id, .flags = CONTINUE});
}
