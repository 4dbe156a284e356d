// The life of init: boot, get the job, start it, and carry its streams until it ends.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// What init waits for: the command's three streams by their descriptors, and these.
enum { SIGNALS = 3, BELL, SDK_FILE, POLLS, KERNEL_LOG, WATCHES };

static int open_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGIO);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return (int)must(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "watch", "signals");
}

static void open_pipes(struct pollfd watches[WATCHES], int streams[3]) {
    for (int descriptor = 0; descriptor < 3; descriptor++) {
        int ends[2], ours = descriptor == STDIN_FILENO;
        must(pipe2(ends, O_CLOEXEC), "make", "a pipe");
        fcntl(ends[ours], F_SETFL, O_NONBLOCK);
        watches[descriptor] = (struct pollfd){.fd = ends[ours], .events = POLLIN};
        streams[descriptor] = ends[!ours];
    }
}

// Returns whether there was any.
static bool carry_output(struct pollfd *watch, int descriptor) {
    static char bytes[INIT_TRANSFER_BYTES];
    ssize_t size = read(watch->fd, bytes, sizeof bytes);
    if (size > 0)
        hypercall(INIT_WRITE, (long)bytes, size, descriptor);
    if (size == 0)
        watch->fd = -1;
    return size > 0;
}

// Orphans are reaped too. Returns whether the command was among the dead.
static bool reap(pid_t command, int *status) {
    for (pid_t child; (child = waitpid(-1, status, WNOHANG | __WALL)) > 0;)
        if (child == command)
            return true;
    return false;
}

static int take_signal(const struct pollfd *watch) {
    struct signalfd_siginfo signal;
    return watch->revents && read(watch->fd, &signal, sizeof signal) > 0 ? (int)signal.ssi_signo
                                                                         : 0;
}

static struct pollfd watch_input(const struct input *input, const struct terminal *terminal) {
    if (terminal->key_count)
        return (struct pollfd){.fd = terminal->master, .events = POLLOUT};
    return (struct pollfd){.fd = input->pipe, .events = input_events(input)};
}

static int relay(struct pollfd watches[WATCHES], struct input *input, struct terminal *terminal,
                 pid_t command) {
    for (int status;;) {
        terminal_feed(terminal);
        mailbox_serve(terminal);
        watches[STDIN_FILENO] = watch_input(input, terminal);
        if (unfiltered_call(SYS_poll, (long)watches, WATCHES, input_timeout_ms(input)) < 0)
            continue;
        if (watches[KERNEL_LOG].revents)
            diagnosis_read_log();
        for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
            if (watches[descriptor].revents)
                carry_output(&watches[descriptor], descriptor);
        if (watches[terminal->master < 0 ? STDERR_FILENO : STDOUT_FILENO].revents)
            diagnosis_check_space();
        if (watches[SDK_FILE].revents)
            sdk_file_serve();
        if (watches[BELL].revents)
            mailbox_silence(watches[BELL].fd);
        int signal = take_signal(&watches[SIGNALS]);
        if (signal == SIGCHLD && reap(command, &status))
            return status;
        input_serve(input, watches[STDIN_FILENO].revents, signal == SIGIO);
        if (watches[POLLS].revents)
            input_serve_poll(input, watches[POLLS].fd);
    }
}

static pid_t start_on_pipes(const struct job *job, struct pollfd watches[WATCHES],
                            struct input *input) {
    int streams[3];
    open_pipes(watches, streams);
    watches[POLLS].fd = polls_open();
    pid_t command = (pid_t)must(job_start(job, streams), "start", "the command");
    for (int descriptor = 0; descriptor < 3; descriptor++)
        close(streams[descriptor]);
    input_open(input, watches[STDIN_FILENO].fd, command);
    return command;
}

static pid_t start_on_terminal(const struct job *job, struct pollfd watches[WATCHES],
                               struct terminal *terminal) {
    errno = ENODEV;
    must(watches[BELL].fd, "find", "the second serial port, which a terminal needs");
    terminal_open(terminal);
    mailbox_serve(terminal); // the command starts with the window's size
    watches[STDOUT_FILENO] = (struct pollfd){.fd = terminal->master, .events = POLLIN};
    watches[STDERR_FILENO] = (struct pollfd){.fd = -1};
    const int streams[] = {terminal->slave, terminal->slave, terminal->slave};
    return (pid_t)must(job_start(job, streams), "start", "the command");
}

int main(void) {
    static struct input input;
    static struct terminal terminal;
    struct pollfd watches[WATCHES];
    input.pipe = terminal.master = terminal.slave = -1;
    system_boot();
    watches[SIGNALS] = (struct pollfd){.fd = open_signals(), .events = POLLIN};
    watches[BELL] = (struct pollfd){.fd = mailbox_open(), .events = POLLIN};
    watches[SDK_FILE] = (struct pollfd){.fd = sdk_file_open(), .events = POLLIN};
    watches[KERNEL_LOG] = (struct pollfd){.fd = diagnosis_open(), .events = POLLIN};
    watches[POLLS] = (struct pollfd){.fd = -1, .events = POLLIN};
    hypercall(INIT_BOOTED, 0, 0, 0);

    unsigned char seed[INIT_SEED_BYTES];
    long job_size = hypercall(INIT_ATTACH, (long)seed, 0, 0);
    errno = (int)-job_size;
    struct job job = job_fetch(must(job_size, "reach", "DejaVM"));
    system_reseed(seed);
    if (job.mode == JOB_NODE)
        system_prepare_node();
    system_enter_root();
    if (job.mode == JOB_NODE)
        node_serve(watches[SIGNALS].fd, watches[BELL].fd, watches[SDK_FILE].fd,
                   watches[KERNEL_LOG].fd);

    sdk_file_watch(job.environment);
    pid_t command = job.mode == JOB_TERMINAL ? start_on_terminal(&job, watches, &terminal)
                                             : start_on_pipes(&job, watches, &input);
    int status = relay(watches, &input, &terminal, command);
    if (job.mode == JOB_TERMINAL)
        terminal_stop_output(&terminal);
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        while (carry_output(&watches[descriptor], descriptor))
            continue;
    sdk_file_finish();
    diagnosis_read_log();
    diagnosis_check_space();
    hypercall(INIT_END, status, diagnosis_saw_kill(), 0);
}
