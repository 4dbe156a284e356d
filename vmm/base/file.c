#include "vmm/base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_all(int descriptor, const char *path, uint64_t limit, struct buffer *content,
                     struct error *error) {
    struct stat status;
    if (fstat(descriptor, &status))
        return fail_errno(error, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return fail(error, "%s is %s", path,
                    S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    // The size is only a first guess: files under /proc give 0.
    for (size_t room = status.st_size + 1, start = content->size;; room = 1) {
        if ((uint64_t)status.st_size > limit || content->size - start > limit)
            return fail(error, "%s is larger than the %" PRIu64 " MiB that there is room for", path,
                        limit >> 20);
        room = max64(room, content->capacity - content->size);
        ssize_t got = read(descriptor, buffer_extend(content, room), room);
        content->size -= room - (got > 0 ? got : 0);
        if (got <= 0)
            return got == 0 || fail_errno(error, "cannot read %s", path);
    }
}

bool file_read(const char *path, uint64_t limit, struct buffer *content, struct error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_errno(error, "cannot open %s", path);
    bool done = read_all(descriptor, path, limit, content, error);
    close(descriptor);
    return done;
}
