// A job is a sequence of strings that each end with NUL: the mode, the directory, the executable,
// the number of arguments, the arguments, and the environment. The mode may be followed by a space,
// the date, another space and the user. lua/dejavm/image/job.lua writes it.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// Shells use the same exit statuses.
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    must(memory ? 0 : -1, "hold", "the command line");
    return memory;
}

char *take_text(char **next) {
    char *text = *next;
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): must() has ended a failed allocation
    *next += strlen(text) + 1;
    return text;
}

static char **take_list(char **next, size_t count) {
    char **list = allocate(count + 1, sizeof *list);
    for (size_t i = 0; i < count; i++)
        list[i] = take_text(next);
    return list;
}

static size_t count_strings(char *next, const char *end) {
    size_t count = 0;
    for (; next < end; take_text(&next))
        count++;
    return count;
}

struct job job_parse(char *bytes, size_t size) {
    static const char *const modes[JOB_MODES] = {"run", "terminal", "symbols", "node",
                                                 "put", "get",      "export"};
    char *next = bytes, *end = bytes + size;
    struct job job = {.mode = JOB_MODES - 1};
    job.user = take_text(&next);
    const char *mode = strsep(&job.user, " ");
    job.date = job.user ? atoll(strsep(&job.user, " ")) : 0;
    job.user = job.user ? job.user : "";
    while (job.mode > 0 && strcmp(mode, modes[job.mode]) != 0)
        job.mode--;
    job.directory = take_text(&next);
    job.path = take_text(&next);
    size_t argument_count = atol(take_text(&next));
    job.arguments = take_list(&next, argument_count);
    job.environment = take_list(&next, count_strings(next, end));
    return job;
}

struct job job_fetch(size_t size) {
    char *bytes = allocate(size, 1);
    hypercall(INIT_JOB, (long)bytes, (long)size, 0);
    return job_parse(bytes, size);
}

void job_free(struct job *job) {
    free(job->arguments);
    free(job->environment);
}

static _Noreturn void list_symbols(void) {
    static char bytes[INIT_TRANSFER_BYTES];
    int file = (int)must(open("/proc/kallsyms", O_RDONLY), "open", "/proc/kallsyms");
    for (long size; (size = must(read(file, bytes, sizeof bytes), "read", "/proc/kallsyms"));)
        hypercall(INIT_WRITE, (long)bytes, size, STDOUT_FILENO);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void execute(const struct job *job) {
    environ = job->environment; // execvp() must search the job's own PATH.
    user_become(job->user);
    execvp(job->path, job->arguments);
    int cause = errno;
    bool lacks_interpreter = cause == ENOENT && access(job->path, F_OK) == 0;
    dprintf(STDERR_FILENO, "dejavm: cannot run '%s' in the guest: %s\n", job->path,
            lacks_interpreter ? "its interpreter is missing" : strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static _Noreturn void become_command(const struct job *job, const int streams[3]) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int descriptor = 0; descriptor < 3; descriptor++)
        dup2(streams[descriptor], descriptor);
    if (job->mode == JOB_TERMINAL)
        must(ioctl(STDIN_FILENO, TIOCSCTTY, 0), "give the command", "its terminal");
    if (chdir(job->directory) < 0) {
        dprintf(STDERR_FILENO, "dejavm: cannot enter '%s' in the guest: %s\n", job->directory,
                strerror(errno));
        _exit(EXIT_CANNOT_RUN);
    }
    if (job->mode == JOB_SYMBOLS)
        list_symbols();
    if (job->mode == JOB_PUT)
        copy_in(job->path, job->arguments[0]);
    if (job->mode == JOB_GET)
        copy_out(job->path);
    if (job->mode == JOB_EXPORT)
        export_path(job->path, job->arguments[0] != NULL);
    execute(job);
}

struct launch {
    const struct job *job;
    const int *streams;
    volatile pid_t command;
};

// This runs as a process that shares init's memory. It makes a session, and starts the command in
// that session as a child of init.
static int lead_session(void *argument) {
    struct launch *launch = argument;
    setsid();
    const pid_t command = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
    if (!command)
        become_command(launch->job, launch->streams);
    launch->command = command;
    return 0;
}

// A command that a shell script starts leads no process group, and so may call setsid(). So the
// leader is another process, which ends at once. A terminal would hang up then, so a command that
// has one leads its session itself.
pid_t job_start(const struct job *job, const int streams[3], pid_t *group) {
    if (job->mode != JOB_RUN) {
        if ((*group = fork()))
            return *group;
        setsid();
        become_command(job, streams);
    }
    static char stack[64 << 10];
    struct launch launch = {job, streams, -1};
    *group = clone(lead_session, stack + sizeof stack, CLONE_VM | SIGCHLD, &launch);
    bool was_frozen = false; // A freeze (mailbox.c) may stop the leader while init waits for it.
    for (int status; *group > 0 && waitpid(*group, &status, WUNTRACED) > 0 && WIFSTOPPED(status);)
        was_frozen = kill(*group, SIGCONT) == 0;
    if (was_frozen && launch.command > 0)
        kill(launch.command, SIGSTOP);
    return launch.command;
}
