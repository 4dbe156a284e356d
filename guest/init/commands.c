// A node's commands. Each has a number from the world, under which its output and its end are told.
#include "init.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_DESCRIPTORS = 1024, EXIT_CANNOT_RUN = 126 };

// By descriptor. A pipe outlives its command if that leaves a daemon behind.
static struct pipe {
    uint64_t id; // 0 if this descriptor is no pipe
    enum event_kind stream;
} pipes[MAX_DESCRIPTORS];

static struct command {
    uint64_t id;
    pid_t process; // 0 if the place is free
} commands[MAX_DESCRIPTORS];

static int watches, next_input = -1;

void commands_open(int epoll) {
    watches = epoll;
}

void tell(enum event_kind kind, uint64_t id, const void *bytes, size_t size) {
    hypercall(INIT_EVENT, (long)bytes, (long)size, (long)(id << INIT_EVENT_KIND_BITS | kind));
}

void commands_add_input(const char *bytes, size_t size) {
    if (next_input < 0)
        next_input = (int)must(memfd_create("input", MFD_CLOEXEC), "hold", "a command's input");
    errno = ENOSPC;
    must(write(next_input, bytes, size) == (ssize_t)size ? 0 : -1, "hold", "a command's input");
}

// Returns the end to write to, or -1.
static int open_pipe(uint64_t id, enum event_kind stream) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    must(ends[0] < MAX_DESCRIPTORS ? 0 : -1, "follow", "so many commands");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    epoll_ctl(watches, EPOLL_CTL_ADD, ends[0],
              &(struct epoll_event){.events = EPOLLIN, .data.fd = ends[0]});
    pipes[ends[0]] = (struct pipe){id, stream};
    return ends[1];
}

static void tell_end(uint64_t id, int status) {
    tell(EVENT_END, id, &status, sizeof status);
}

void commands_start(uint64_t id, char *job_bytes, size_t size) {
    struct job job = job_parse(job_bytes, size);
    const int streams[3] = {next_input < 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC) : next_input,
                            open_pipe(id, EVENT_STDOUT), open_pipe(id, EVENT_STDERR)};
    struct command *place = commands;
    while (place->process && place < commands + MAX_DESCRIPTORS - 1)
        place++;
    sdk_file_watch(job.environment);
    lseek(streams[0], 0, SEEK_SET);
    bool has_room = streams[0] >= 0 && streams[1] >= 0 && streams[2] >= 0 && !place->process;
    pid_t process = has_room ? job_start(&job, streams) : -1;
    if (process > 0) {
        *place = (struct command){id, process};
    } else {
        static const char complaint[] = "dejavm: the node has no room for another command\n";
        tell(EVENT_STDERR, id, complaint, sizeof complaint - 1);
        tell_end(id, EXIT_CANNOT_RUN);
    }
    for (int i = 0; i < 3; i++)
        close(streams[i]);
    next_input = -1;
    job_free(&job);
}

bool commands_carry_output(int descriptor) {
    static char bytes[INIT_TRANSFER_BYTES];
    ssize_t size = read(descriptor, bytes, sizeof bytes);
    if (size > 0)
        tell(pipes[descriptor].stream, pipes[descriptor].id, bytes, size);
    if (size > 0 && pipes[descriptor].stream == EVENT_STDERR)
        diagnosis_check_space();
    if (size == 0) { // a child that has not yet reached exec() may hold it too
        epoll_ctl(watches, EPOLL_CTL_DEL, descriptor, NULL);
        close(descriptor);
        pipes[descriptor].id = 0;
    }
    return size > 0;
}

static void finish(struct command *command, int status) {
    for (int descriptor = 0; descriptor < MAX_DESCRIPTORS; descriptor++)
        while (pipes[descriptor].id == command->id && commands_carry_output(descriptor))
            continue;
    diagnosis_read_log();
    diagnosis_check_space();
    tell_end(command->id, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    command->process = 0;
}

void commands_reap(void) {
    int status;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
        for (struct command *command = commands; command < commands + MAX_DESCRIPTORS; command++)
            if (command->process == child)
                finish(command, status);
}

// The kernel keeps 15 bytes of a name. Its own threads have no executable.
static bool is_named(const char *process, const char *name) {
    char path[300], own[17] = {0};
    snprintf(path, sizeof path, "/proc/%s/exe", process);
    if (readlink(path, own, 1) < 0)
        return false;
    snprintf(path, sizeof path, "/proc/%s/comm", process);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(file, own, sizeof own - 1);
    close(file);
    return size > 0 && (size_t)size - 1 == strnlen(name, 15) && memcmp(own, name, size - 1) == 0;
}

static void signal_by_name(int signal, const char *name) {
    DIR *processes = opendir("/proc");
    bool is_found = false;
    for (struct dirent *entry; processes && (entry = readdir(processes));)
        if (atoi(entry->d_name) > 1 && is_named(entry->d_name, name))
            is_found |= kill(atoi(entry->d_name), signal) == 0;
    if (processes)
        closedir(processes);
    if (!is_found)
        complain("found no process named", name, 0);
}

// A command leads a group, which gets the signal whole, once the command has got that far.
void commands_signal(uint64_t id, int signal, const char *name) {
    if (!id)
        signal_by_name(signal, name);
    for (const struct command *command = commands; command < commands + MAX_DESCRIPTORS; command++)
        if (command->process && command->id == id && kill(-command->process, signal) < 0)
            kill(command->process, signal);
}
