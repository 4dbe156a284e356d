// The calls that move bytes between the guest's memory and its files, streams and devices.
#include "vmm/guests/program/syscalls/calls.h"
#include "vmm/leaks/leaks.h"
#include "vmm/machine/streams.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/random.h>
#include <sys/stat.h>

enum { PIECE_BYTES = 1 << 16 };

struct span {
    uint64_t address, size;
};

// Moves at most PIECE_BYTES, which the guest is known to be able to access, and returns how many.
typedef size_t mover(struct call *call, struct descriptor *file, struct span piece);

size_t call_read_file(struct call *call, uint64_t node, uint64_t offset, void *bytes, size_t size) {
    const int64_t got = file_read_at(call->machine, node, offset, bytes, size);
    return call_covers(call, got >= 0, "on a file that the host cannot read") ? got : 0;
}

static size_t read_piece(struct call *call, struct descriptor *file, struct span piece) {
    uint8_t made[PIECE_BYTES];
    const uint8_t *bytes = made;
    if (file->node == NODE_STDIN) {
        piece.size = streams_read(call->machine, piece.size, &bytes);
    } else if (file->node == NODE_ZERO) {
        memset(made, 0, piece.size);
    } else if (file->node == NODE_RANDOM || file->node == NODE_URANDOM) {
        source_random_bytes(call->machine, made, piece.size);
    } else {
        piece.size = call_read_file(call, file->node, file->offset, made, piece.size);
        file->offset += piece.size;
        if (!piece.size)
            return 0;
    }
    call_put(call, piece.address, bytes, piece.size);
    return piece.size;
}

static size_t write_piece(struct call *call, struct descriptor *file, struct span piece) {
    uint8_t bytes[PIECE_BYTES];
    if (file->node == NODE_STDOUT || file->node == NODE_STDERR) {
        call_get(call, piece.address, bytes, piece.size);
        streams_write(call->machine, (int)(file->node - NODE_STDIN), bytes, piece.size);
    }
    return piece.size;
}

// As in Linux, a bad address is an error only if nothing was moved before it.
static int64_t transfer(struct call *call, struct descriptor *file, const struct span *spans,
                        size_t count, unsigned rights) {
    mover *move = rights == RIGHT_WRITE ? read_piece : write_piece;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        for (uint64_t done = 0; done < spans[i].size && total < MAX_TRANSFER_BYTES;) {
            struct span piece = {
                spans[i].address + done,
                min64(min64(spans[i].size - done, MAX_TRANSFER_BYTES - total), PIECE_BYTES)};
            piece.size = regions_span(&call->process->regions, piece.address, piece.size, rights);
            if (piece.size == 0)
                return total ? (int64_t)total : -EFAULT;
            size_t moved = move(call, file, piece);
            total += moved;
            done += moved;
            if (moved < piece.size)
                return (int64_t)total;
        }
    return (int64_t)total;
}

// `rights` are those needed to the guest's buffers. With a `position` the file's offset stays.
static int64_t transfer_file(struct call *call, const struct span *spans, size_t count,
                             unsigned rights, const uint64_t *position) {
    const struct descriptor *descriptor = call_descriptor(call, call->argument[0]);
    if (!descriptor ||
        (descriptor->flags & O_ACCMODE) == (rights == RIGHT_WRITE ? O_WRONLY : O_RDONLY))
        return -EBADF;
    if (S_ISDIR(call_file(call, descriptor).mode))
        return -EISDIR;
    if (position && S_ISFIFO(call_file(call, descriptor).mode))
        return -ESPIPE;
    struct descriptor file = *descriptor;
    if (position)
        file.offset = *position;
    int64_t result = transfer(call, &file, spans, count, rights);
    if (!position)
        descriptor_seek(call->process, descriptor, file.offset);
    return result;
}

static int64_t transfer_one(struct call *call, unsigned rights, const uint64_t *position) {
    return transfer_file(call, &(struct span){call->argument[1], call->argument[2]}, 1, rights,
                         position);
}

static int64_t transfer_vector(struct call *call, unsigned rights) {
    struct span spans[IOV_MAX];
    uint32_t count = call->argument[2];
    if (count > IOV_MAX)
        return -EINVAL;
    if (call_get(call, call->argument[1], spans, count * sizeof *spans))
        return -EFAULT;
    return transfer_file(call, spans, count, rights, NULL);
}

int64_t sys_read(struct call *call) {
    return transfer_one(call, RIGHT_WRITE, NULL);
}

int64_t sys_pread64(struct call *call) {
    return (int64_t)call->argument[3] < 0 ? -EINVAL
                                          : transfer_one(call, RIGHT_WRITE, &call->argument[3]);
}

int64_t sys_write(struct call *call) {
    return transfer_one(call, RIGHT_READ, NULL);
}

int64_t sys_readv(struct call *call) {
    return transfer_vector(call, RIGHT_WRITE);
}

int64_t sys_writev(struct call *call) {
    return transfer_vector(call, RIGHT_READ);
}

// From a file, at its own offset, to a standard stream: what `cat` does.
int64_t sys_sendfile(struct call *call) {
    const struct descriptor *to = call_descriptor(call, call->argument[0]),
                            *from = call_descriptor(call, call->argument[1]);
    if (!call_is_exact(call) || !to || !from || call->argument[2] ||
        (to->flags & (O_ACCMODE | O_APPEND)) != O_WRONLY ||
        (to->node != NODE_STDOUT && to->node != NODE_STDERR))
        return call_unsupported(call, "for more than to print a file");
    if (from->node == NODE_STDIN)
        return -EINVAL;
    if (!S_ISREG(call_file(call, from).mode))
        return call_unsupported(call, "for more than to print a file");
    uint8_t bytes[PIECE_BYTES];
    const uint64_t size =
        call_read_file(call, from->node, from->offset, bytes,
                       min64(call->argument[3], min64(MAX_TRANSFER_BYTES, PIECE_BYTES)));
    if (size)
        streams_write(call->machine, (int)(to->node - NODE_STDIN), bytes, size);
    descriptor_seek(call->process, from, from->offset + size);
    return (int64_t)size;
}

// Linux copies so only between regular files, and here none can be written.
int64_t sys_copy_file_range(struct call *call) {
    const struct descriptor *from = call_descriptor(call, call->argument[0]),
                            *to = call_descriptor(call, call->argument[2]);
    return call_is_exact(call) && from && to && S_ISFIFO(call_file(call, to).mode) &&
                   !S_ISDIR(call_file(call, from).mode)
               ? -EINVAL
               : call_unsupported(call, "");
}

int64_t sys_getrandom(struct call *call) {
    const uint32_t flags = call->argument[2];
    call_covers(call, flags < (GRND_RANDOM | GRND_INSECURE), "with such flags");
    return transfer(call, &(struct descriptor){.node = NODE_URANDOM},
                    &(struct span){call->argument[0], call->argument[1]}, 1, RIGHT_WRITE);
}
