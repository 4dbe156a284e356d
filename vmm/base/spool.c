#include "vmm/base/spool.h"

#include "vmm/base/allocate.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

enum { COMPRESSION_LEVEL = -1, MOST_FILES = 64 };

struct spool {
    int descriptor;
    pid_t writer; // A forked process must not add to its parent's file.
    uint64_t size;
    size_t blocks;
};

// Descriptors belong to the process, so these do too.
static size_t open_files;
static struct spool *newest;

static const char *directory(void) {
    const char *given = getenv("TMPDIR");
    return given && *given ? given : "/var/tmp";
}

static struct spool *create(void) {
    if (open_files >= MOST_FILES && newest && newest->writer == getpid())
        return newest;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/dejavm-XXXXXX", directory());
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    unlink(path);
    struct spool *spool = allocate(sizeof *spool);
    *spool = (struct spool){.descriptor = descriptor, .writer = getpid()};
    open_files++;
    return newest = spool;
}

static bool is_last(const struct spooled *block) {
    return block->spool && block->spool->writer == getpid() &&
           block->offset + block->stored_size == block->spool->size;
}

static bool append(struct spool *spool, const uint8_t *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(spool->descriptor, bytes + done, size - done, (off_t)(spool->size + done));
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? written : 0;
    }
    spool->size += size;
    return true;
}

bool spool_write(struct spooled *block, const struct spooled *previous, const struct buffer *bytes,
                 struct error *error) {
    size_t room = ZSTD_compressBound(bytes->size);
    uint8_t *stored = allocate(room);
    size_t size = ZSTD_compress(stored, room, bytes->bytes, bytes->size, COMPRESSION_LEVEL);
    if (ZSTD_isError(size))
        fatal_errno("the host is out of memory");
    struct spool *spool = is_last(previous) ? previous->spool : create();
    if (spool) {
        *block = (struct spooled){spool, spool->size, size, bytes->size};
        spool->blocks++;
    }
    bool is_written = spool && append(spool, stored, size);
    if (!is_written) {
        fail_errno(error, "cannot write a temporary file in %s", directory());
        spool_release(block);
    }
    free(stored);
    return is_written;
}

void spool_read(const struct spooled *block, struct buffer *bytes) {
    uint8_t *stored = allocate(block->stored_size);
    bytes->size = 0;
    errno = EIO; // unless the read gives another reason
    if (pread(block->spool->descriptor, stored, block->stored_size, (off_t)block->offset) !=
            (ssize_t)block->stored_size ||
        ZSTD_decompress(buffer_extend(bytes, block->size), block->size, stored,
                        block->stored_size) != block->size)
        fatal_errno("cannot read back a temporary file");
    free(stored);
}

void spool_release(struct spooled *block) {
    if (block->spool && --block->spool->blocks == 0) {
        close(block->spool->descriptor);
        open_files--;
        newest = newest == block->spool ? NULL : newest;
        free(block->spool);
    }
    block->spool = NULL;
}
