// Copies files into and out of the guest. A child of init does the copying, so the image needs no
// program for it, and a slow disk does not block init.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path, 0755);
        *slash = '/';
    }
}

static void check(long result) {
    if (result >= 0)
        return;
    dprintf(STDERR_FILENO, "%s", strerror(errno));
    _exit(EXIT_FAILURE);
}

static void copy(int from, int to) {
    static char bytes[INIT_TRANSFER_BYTES];
    for (ssize_t size; (size = read(from, bytes, sizeof bytes));) {
        check(size);
        for (ssize_t done = 0, part; done < size; done += part)
            check(part = write(to, bytes + done, size - done));
    }
}

void copy_in(char *path, const char *mode) {
    make_parents(path);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    check(file);
    copy(STDIN_FILENO, file);
    check(mode ? fchmod(file, strtol(mode, NULL, 8)) : 0);
    check(fsync(file) < 0 && errno != EINVAL ? -1 : 0);
    _exit(EXIT_SUCCESS);
}

void copy_out(const char *path) {
    int file = open(path, O_RDONLY);
    check(file);
    copy(file, STDOUT_FILENO);
    _exit(EXIT_SUCCESS);
}
