// A job is a sequence of strings that each end with NUL: the mode, the directory, the executable,
// the number of arguments, the arguments, and the environment. lua/dejavm/image/job.lua writes it.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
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
    static const char *const modes[JOB_MODES] = {"run",  "terminal", "symbols",
                                                 "node", "put",      "get"};
    char *next = bytes, *end = bytes + size;
    struct job job = {.mode = JOB_MODES - 1};
    for (const char *mode = take_text(&next); job.mode > 0 && strcmp(mode, modes[job.mode]) != 0;)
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
    execvp(job->path, job->arguments);
    int cause = errno;
    bool lacks_interpreter = cause == ENOENT && access(job->path, F_OK) == 0;
    dprintf(STDERR_FILENO, "dejavm: cannot run '%s' in the guest: %s\n", job->path,
            lacks_interpreter ? "its interpreter is not in the image" : strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

pid_t job_start(const struct job *job, const int streams[3]) {
    pid_t command = fork();
    if (command)
        return command;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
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
    execute(job);
}
