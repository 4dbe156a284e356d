// Finds out whether a system call waits for data in a pipe or asks whether there is any, and finds
// the threads that sleep in such a call.
#include "init.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PATH_BYTES = 64, MOST_DESCRIPTORS = 1024 };

struct search {
    struct stat pipe;
    pid_t thread;
    bool is_quick; // only descriptor 0 is considered, and no epoll set
};

static bool is_the_pipe(const struct search *search, int descriptor) {
    char path[PATH_BYTES];
    struct stat status;
    if (descriptor < 0 || (search->is_quick && descriptor != STDIN_FILENO))
        return false;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", search->thread, descriptor);
    return stat(path, &status) == 0 && status.st_ino == search->pipe.st_ino &&
           status.st_dev == search->pipe.st_dev;
}

static bool peek(const struct search *search, unsigned long address, void *bytes, size_t size) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in another process
    struct iovec here = {bytes, size}, there = {(void *)address, size};
    return process_vm_readv(search->thread, &here, 1, &there, 1, 0) == (ssize_t)size;
}

static bool is_in_poll(const struct search *search, unsigned long address, unsigned count) {
    struct pollfd entries[MOST_DESCRIPTORS];
    count = count < MOST_DESCRIPTORS ? count : MOST_DESCRIPTORS;
    if (!peek(search, address, entries, count * sizeof *entries))
        return false;
    for (unsigned i = 0; i < count; i++)
        if (entries[i].events & (POLLIN | POLLRDNORM) && is_the_pipe(search, entries[i].fd))
            return true;
    return false;
}

static bool is_in_select(const struct search *search, unsigned long address, unsigned count) {
    unsigned char bits[MOST_DESCRIPTORS / 8];
    count = count < MOST_DESCRIPTORS ? count : MOST_DESCRIPTORS;
    if (!peek(search, address, bits, (count + 7) / 8))
        return false;
    for (unsigned i = 0; i < count; i++)
        if (bits[i / 8] >> i % 8 & 1 && is_the_pipe(search, (int)i))
            return true;
    return false;
}

static bool is_in_epoll(const struct search *search, int epoll) {
    char path[PATH_BYTES], line[256];
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", search->thread, epoll);
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    bool is_found = false;
    unsigned descriptor, events;
    while (!is_found && fgets(line, sizeof line, file))
        is_found = sscanf(line, "tfd: %u events: %x", &descriptor, &events) == 2 &&
                   events & POLLIN && is_the_pipe(search, (int)descriptor);
    fclose(file);
    return is_found;
}

static bool sets_flag(const struct search *search, unsigned long address) {
    int value;
    return peek(search, address, &value, sizeof value) && value;
}

static bool call_waits(const struct search *search, const struct call *call) {
    unsigned long first = call->arguments[0], second = call->arguments[1];
    switch (call->number) {
    case SYS_ioctl:
        return (second == FIONREAD ||
                (second == FIONBIO && sets_flag(search, call->arguments[2]))) &&
               is_the_pipe(search, (int)first);
    case SYS_fcntl:
    case SYS_read:
    case SYS_readv:
    case SYS_splice:
    case SYS_tee:
    case SYS_vmsplice:
        return is_the_pipe(search, (int)first);
    case SYS_poll:
    case SYS_ppoll:
        return is_in_poll(search, first, second);
    case SYS_select:
    case SYS_pselect6:
        return is_in_select(search, second, first);
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case EPOLL_PWAIT2:
        return !search->is_quick && is_in_epoll(search, (int)first);
    default:
        return false;
    }
}

static bool thread_waits(const struct search *search) {
    char path[PATH_BYTES], text[256] = "";
    snprintf(path, sizeof path, "/proc/%d/syscall", search->thread);
    int file = open(path, O_RDONLY);
    if (file < 0)
        return false;
    struct call call = {0};
    bool is_in_call =
        read(file, text, sizeof text - 1) > 0 &&
        sscanf(text, "%ld %lx %lx", &call.number, &call.arguments[0], &call.arguments[1]) == 3;
    close(file);
    return is_in_call && call_waits(search, &call);
}

static bool process_waits(struct search *search, pid_t process) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d/task", process);
    DIR *threads = opendir(path);
    if (!threads)
        return false;
    bool is_found = false;
    for (struct dirent *entry; !is_found && (entry = readdir(threads));)
        is_found = (search->thread = atoi(entry->d_name)) && thread_waits(search);
    closedir(threads);
    return is_found;
}

bool call_asks_for_pipe(const struct call *call, int pipe, bool is_quick) {
    struct search search = {.thread = call->thread, .is_quick = is_quick};
    return fstat(pipe, &search.pipe) == 0 && call_waits(&search, call);
}

bool pipe_has_waiter(int pipe, pid_t first) {
    struct search search = {0};
    DIR *processes = fstat(pipe, &search.pipe) == 0 ? opendir("/proc") : NULL;
    if (!processes)
        return false;
    bool is_found = false;
    for (struct dirent *entry; !is_found && (entry = readdir(processes));)
        is_found = atoi(entry->d_name) >= first && process_waits(&search, atoi(entry->d_name));
    closedir(processes);
    return is_found;
}
