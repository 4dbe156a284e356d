// Init boots the system, fetches its job, and then runs one event loop for as long as the machine
// is on. A single machine's job is its main command. A world's node has no main command, and runs
// only the commands that messages ask for.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

// These are the places in `watches` of the descriptors that the loop waits for. The output pipes of
// the commands follow them.
enum { INPUT, SIGNALS, BELL, SDK_FILE, POLLS, KERNEL_LOG, FIRST_OUTPUT };

static struct pollfd watches[FIRST_OUTPUT + MAX_DESCRIPTORS];
static struct input input = {.pipe = -1};

static int open_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGIO);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return (int)must(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "watch", "signals");
}

static int take_signal(void) {
    struct signalfd_siginfo signal;
    if (watches[SIGNALS].revents && read(watches[SIGNALS].fd, &signal, sizeof signal) > 0)
        return (int)signal.ssi_signo;
    return 0;
}

static void watch(int place, int descriptor) {
    watches[place] = (struct pollfd){.fd = descriptor, .events = POLLIN};
}

// Unless it has a terminal, the main command reads DejaVM's standard input through a pipe.
static void start_main_command(const struct job *job) {
    int ends[2] = {-1, -1};
    if (job->mode != JOB_TERMINAL) {
        must(pipe2(ends, O_CLOEXEC), "make", "a pipe");
        watch(POLLS, polls_open());
    }
    const pid_t command = commands_start_main(job, ends[0]);
    if (job->mode != JOB_TERMINAL)
        input_open(&input, ends[1], command);
}

// Waits until something happens, and deals with it.
static void serve_events(void) {
    const int count = FIRST_OUTPUT + commands_list_outputs(watches + FIRST_OUTPUT);
    const bool has_keys = terminal_wants_to_write(&watches[INPUT]);
    if (!has_keys)
        watches[INPUT] = (struct pollfd){.fd = input.pipe, .events = input_events(&input)};
    if (unfiltered_call(SYS_poll, (long)watches, count, input_timeout_ms(&input)) < 0)
        return;
    if (watches[KERNEL_LOG].revents)
        diagnosis_read_log();
    for (int i = FIRST_OUTPUT; i < count; i++)
        if (watches[i].revents)
            commands_carry_output(watches[i].fd);
    if (watches[SDK_FILE].revents)
        sdk_file_serve();
    if (watches[BELL].revents)
        mailbox_silence(watches[BELL].fd);
    const int signal = take_signal();
    if (signal == SIGCHLD)
        commands_reap();
    input_serve(&input, (short)(has_keys ? 0 : watches[INPUT].revents), signal == SIGIO);
    if (watches[POLLS].revents)
        input_serve_poll(&input, watches[POLLS].fd);
}

// Does all that is the same for every seed, job and set of files, so that DejaVM can cache the
// result.
static void boot(void) {
    system_boot();
    watch(SIGNALS, open_signals());
    watch(BELL, mailbox_open());
    watch(SDK_FILE, sdk_file_open());
    watch(KERNEL_LOG, diagnosis_open());
    watch(POLLS, -1);
    hypercall(INIT_BOOTED, 0, 0, 0);
}

int main(void) {
    boot();
    unsigned char seed[INIT_SEED_BYTES];
    long job_size = hypercall(INIT_ATTACH, (long)seed, 0, 0);
    errno = (int)-job_size;
    const struct job job = job_fetch(must(job_size, "reach", "DejaVM"));
    system_reseed(seed);
    if (job.date)
        system_set_date(job.date);
    if (job.mode != JOB_SYMBOLS)
        system_enter_root();
    errno = ENODEV;
    if (job.mode == JOB_NODE || job.mode == JOB_TERMINAL)
        must(watches[BELL].fd, "find", "the second serial port, which nodes and terminals need");
    if (job.mode == JOB_NODE) {
        system_prepare_node();
        diagnosis_become_node();
        hypercall(INIT_READY, 0, 0, 0);
    }
    // The main command waits for the files that a script puts in before the machine first runs.
    for (bool is_main_waiting = job.mode != JOB_NODE;;) {
        terminal_feed();
        mailbox_serve();
        if (is_main_waiting && !commands_are_copying() && !mailbox_has_frozen()) {
            is_main_waiting = false;
            start_main_command(&job);
        }
        serve_events();
    }
}
