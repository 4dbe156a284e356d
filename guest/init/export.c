// Tells DejaVM what the guest has written. The root file system is an overlay: the host's files lie
// below, and all that the guest has written is in an upper directory, at the same paths.
#include "init.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define PROJECT "/project"

static char path[PATH_MAX]; // The walks below add names to this, and take them off again.

static bool is_dots(const char *name) {
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

// Returns false if the path would be too long.
static bool descend(size_t length, const char *name) {
    errno = ENAMETOOLONG;
    return (size_t)snprintf(path + length, sizeof path - length, "/%s", name) <
           sizeof path - length;
}

// Leaves in `path` a file or a link that is in the upper directory. A deleted file is a device
// there.
static bool find_written(void) {
    const size_t length = strlen(path);
    DIR *directory =
        fdopendir(openat(system_upper(), path + 1, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    bool is_found = false;
    for (struct dirent *entry; directory && !is_found && (entry = readdir(directory));)
        is_found = !is_dots(entry->d_name) && descend(length, entry->d_name) &&
                   (entry->d_type == DT_REG || entry->d_type == DT_LNK ||
                    (entry->d_type == DT_DIR && find_written()));
    if (directory)
        closedir(directory);
    return is_found;
}

void export_tell_of_writes(void) {
    memcpy(path, PROJECT, sizeof PROJECT);
    if (find_written())
        hypercall(INIT_WROTE, (long)(path + sizeof PROJECT), 0, 0);
}

static void check(long result) {
    if (result >= 0)
        return;
    dprintf(STDERR_FILENO, "%s: %s", path, strerror(errno));
    _exit(EXIT_FAILURE);
}

static void put(const void *bytes, size_t size) {
    for (ssize_t done = 0, part; (size_t)done < size; done += part)
        check(part = write(STDOUT_FILENO, (const char *)bytes + done, size - done));
}

static bool is_in_upper(void) {
    struct stat status;
    return fstatat(system_upper(), path + 1, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

// Everything in a directory is new if the guest has renamed it, or it is on another file system.
static bool is_all_new(void) {
    struct stat own, root;
    const int upper = openat(system_upper(), path + 1, O_RDONLY | O_DIRECTORY);
    const bool is_renamed = fgetxattr(upper, "trusted.overlay.redirect", NULL, 0) > 0;
    close(upper);
    return is_renamed || stat(path, &own) < 0 || stat("/", &root) < 0 || own.st_dev != root.st_dev;
}

static void put_content(int file, off_t size) {
    static char bytes[INIT_TRANSFER_BYTES];
    for (ssize_t part; size > 0; size -= part) {
        errno = EIO;
        part = read(file, bytes, size < (off_t)sizeof bytes ? (size_t)size : sizeof bytes);
        check(part - 1);
        put(bytes, part);
    }
}

// `start` is the length of the path that was named. Devices, pipes and sockets are left out.
static void put_tree(size_t start, bool wants_all) {
    static char target[PATH_MAX];
    const size_t length = strlen(path);
    struct stat status;
    check(lstat(path, &status));
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode))
        return;
    const int file = S_ISREG(status.st_mode) ? open(path, O_RDONLY) : -1;
    // A recording does not hold the content of a file that its run never read.
    if (file >= 0 && length > start && pread(file, target, 1, 0) < 0 && !is_in_upper()) {
        close(file);
        return;
    }
    const off_t size = S_ISLNK(status.st_mode)   ? readlink(path, target, sizeof target)
                       : S_ISREG(status.st_mode) ? status.st_size
                                                 : 0;
    check(size);
    struct dirent **entries = NULL;
    const int count = S_ISDIR(status.st_mode) ? scandir(path, &entries, NULL, alphasort) : 0;
    check(count);
    size_t names_size = 0;
    for (int i = 0; i < count; i++)
        names_size += strlen(entries[i]->d_name) + 1;
    const uint64_t time_ns = status.st_mtim.tv_sec * UINT64_C(1000000000) + status.st_mtim.tv_nsec;
    put(&(struct init_export){status.st_mode, time_ns, length - start, size + names_size},
        sizeof(struct init_export));
    put(path + start, length - start);
    for (int i = 0; i < count; i++)
        put(entries[i]->d_name, strlen(entries[i]->d_name) + 1);
    if (S_ISLNK(status.st_mode))
        put(target, size);
    else
        put_content(file, size);
    close(file);
    if (!S_ISDIR(status.st_mode))
        return;
    wants_all = wants_all || is_all_new();
    for (int i = 0; i < count; i++) {
        check(descend(length, entries[i]->d_name) ? 0 : -1);
        if (!is_dots(entries[i]->d_name) && (wants_all || is_in_upper()))
            put_tree(start, wants_all);
        free(entries[i]);
    }
    free(entries);
}

void export_path(char *named, bool wants_all) {
    kill(-1, SIGSTOP); // No file may change while it is copied.
    char *name = strrchr(named, '/'), parent[PATH_MAX];
    snprintf(path, sizeof path, "%s", named);
    *name++ = 0;
    check(realpath(*named ? named : "/", parent) ? 0 : -1);
    *path = 0;
    for (char *rest, *step = strtok_r(parent, "/", &rest); step; step = strtok_r(NULL, "/", &rest))
        wants_all |= !descend(strlen(path), step) || is_all_new();
    check(descend(strlen(path), name) ? 0 : -1);
    put_tree(strlen(path), wants_all);
    _exit(EXIT_SUCCESS);
}
