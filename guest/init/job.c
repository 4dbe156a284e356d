// A job is a row of strings that each end with NUL: the mode, the directory, the
// executable, the number of arguments, the arguments, and the environment.
// lua/dejavm/linux/init.lua writes it.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

// As shells have them.
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    must(memory ? 0 : -1, "hold", "the command line");
    return memory;
}

static char *take(char **next) {
    char *text = *next;
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): must() has ended a failed allocation
    *next += strlen(text) + 1;
    return text;
}

static char **take_list(char **next, size_t count) {
    char **list = allocate(count + 1, sizeof *list);
    for (size_t i = 0; i < count; i++)
        list[i] = take(next);
    return list;
}

static size_t count_strings(char *next, const char *end) {
    size_t count = 0;
    for (; next < end; take(&next))
        count++;
    return count;
}

struct job job_fetch(size_t size) {
    char *next = allocate(size, 1), *end = next + size;
    hypercall(INIT_JOB, (long)next, (long)size, 0);
    struct job job;
    const char *mode = take(&next);
    job.lists_symbols = strcmp(mode, "symbols") == 0;
    job.has_terminal = strcmp(mode, "terminal") == 0;
    job.directory = take(&next);
    job.path = take(&next);
    size_t argument_count = atol(take(&next));
    job.arguments = take_list(&next, argument_count);
    job.environment = take_list(&next, count_strings(next, end));
    return job;
}

static _Noreturn void list_symbols(void) {
    static char bytes[INIT_TRANSFER_BYTES];
    int file = (int)must(open("/proc/kallsyms", O_RDONLY), "open", "/proc/kallsyms");
    for (long size; (size = must(read(file, bytes, sizeof bytes), "read", "/proc/kallsyms"));)
        hypercall(INIT_WRITE, (long)bytes, size, STDOUT_FILENO);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void execute(const struct job *job) {
    must(chdir(job->directory), "enter", job->directory);
    execve(job->path, job->arguments, job->environment);
    int cause = errno;
    bool lacks_interpreter = cause == ENOENT && access(job->path, F_OK) == 0;
    dprintf(STDERR_FILENO, "dejavm: cannot run '%s' in the guest: %s\n", job->path,
            lacks_interpreter ? "its interpreter is not in the image" : strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

pid_t job_start(const struct job *job, const int streams[3]) {
    pid_t command = (pid_t)must(fork(), "start", "the command");
    if (command)
        return command;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    for (int descriptor = 0; descriptor < 3; descriptor++)
        dup2(streams[descriptor], descriptor);
    if (job->has_terminal)
        must(ioctl(STDIN_FILENO, TIOCSCTTY, 0), "give the command", "its terminal");
    if (job->lists_symbols)
        list_symbols();
    execute(job);
}
