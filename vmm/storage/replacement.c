#include "vmm/storage/replacement.h"

#include "vmm/base/allocate.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_DESCRIPTORS "/proc/self/fd"

enum { MAX_LINKS = 40 };

static int open_directory_of(const char *path, int flags) {
    char *copy = duplicate_text(path);
    int descriptor = open(dirname(copy), flags | O_CLOEXEC, 0666);
    free(copy);
    return descriptor;
}

// Not every file system has nameless files, and naming one needs /proc.
static void create(struct replacement *file) {
    file->descriptor = access(OWN_DESCRIPTORS, X_OK) == 0
                           ? open_directory_of(file->path, O_TMPFILE | O_WRONLY)
                           : -1;
    if (file->descriptor >= 0)
        return;
    unlink(file->part_path); // left by a killed process that had our number
    file->descriptor = open(file->part_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    file->is_named = file->descriptor >= 0;
}

// Unlike realpath(), this also follows a link to a file that is not there yet. The result is for
// free().
static char *follow_links(const char *path) {
    char *name = duplicate_text(path), target[PATH_MAX];
    for (int links = 0; links < MAX_LINKS; links++) {
        ssize_t size = readlink(name, target, sizeof target);
        if (size <= 0)
            break;
        const char *slash = target[0] == '/' ? NULL : strrchr(name, '/');
        size_t kept = slash ? slash + 1 - name : 0;
        char *next = allocate(kept + size + 1);
        memcpy(mempcpy(next, name, kept), target, size);
        free(name);
        name = next;
    }
    return name;
}

bool replacement_start(struct replacement *file, const char *path, struct error *error) {
    struct stat earlier;
    bool exists = stat(path, &earlier) == 0;
    if (exists && !S_ISREG(earlier.st_mode))
        return fail(error, "cannot write %s: it is not a regular file", path);
    *file = (struct replacement){.path = follow_links(path)};
    file->part_path = allocate(strlen(file->path) + 32);
    sprintf(file->part_path, "%s.%d.part", file->path, getpid());
    create(file);
    if (file->descriptor < 0) {
        fail_errno(error, "cannot write %s", path);
        replacement_abandon(file);
        return false;
    }
    if (exists) // a private file stays private, where the file system has modes
        fchmod(file->descriptor, earlier.st_mode & ACCESSPERMS);
    return true;
}

void replacement_write(struct replacement *file, const void *bytes, size_t size) {
    for (size_t done = 0; done < size && !file->problem;) {
        ssize_t written = write(file->descriptor, (const char *)bytes + done, size - done);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            file->problem = errno;
    }
}

void replacement_skip(struct replacement *file, size_t size) {
    if (file->problem)
        return;
    const off_t end = lseek(file->descriptor, (off_t)size, SEEK_CUR);
    if (end < 0 || ftruncate(file->descriptor, end))
        file->problem = errno;
}

// A link cannot replace a file, so the name on the way is there for a moment.
static bool take_name(struct replacement *file) {
    if (!file->is_named) {
        char own[sizeof OWN_DESCRIPTORS + 16];
        snprintf(own, sizeof own, OWN_DESCRIPTORS "/%d", file->descriptor);
        unlink(file->part_path);
        if (linkat(AT_FDCWD, own, AT_FDCWD, file->part_path, AT_SYMLINK_FOLLOW))
            return false;
    }
    file->is_named = rename(file->part_path, file->path) != 0;
    return !file->is_named;
}

// The new file is in place by now, so a directory that cannot be read or synchronised is no error.
static void keep_name(const struct replacement *file) {
    int directory = open_directory_of(file->path, O_RDONLY | O_DIRECTORY);
    if (directory < 0)
        return;
    fsync(directory);
    close(directory);
}

bool replacement_finish(struct replacement *file, struct error *error) {
    if (!file->problem && (fsync(file->descriptor) || !take_name(file)))
        file->problem = errno;
    if (file->problem)
        fail(error, "cannot write %s: %s", file->path, strerror(file->problem));
    else
        keep_name(file);
    replacement_abandon(file);
    return !file->problem;
}

void replacement_abandon(struct replacement *file) {
    if (file->is_named)
        unlink(file->part_path);
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file->part_path);
    free(file->path);
}
