// The calls that work on the table of open files. The guest's standard streams always look like
// pipes, whatever ours really are.
#include "vmm/guests/program/syscalls/calls.h"
#include "vmm/guests/program/threads.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

struct descriptor *call_descriptor(struct call *call, uint64_t number) {
    struct process *process = call->process;
    number = (uint32_t)number;
    return number < process->descriptor_count && process->descriptors[number].opening
               ? &process->descriptors[number]
               : NULL;
}

struct file call_file(const struct call *call, const struct descriptor *descriptor) {
    return file_of(call->machine->image, descriptor->node);
}

static int64_t descriptor_set(struct process *process, uint64_t number,
                              struct descriptor descriptor) {
    while (process->descriptor_count <= number)
        process->descriptors[process->descriptor_count++] = (struct descriptor){0};
    process->descriptors[number] = descriptor;
    return (int64_t)number;
}

int64_t descriptor_add(struct process *process, uint64_t lowest, struct descriptor descriptor) {
    while (lowest < process->descriptor_count && process->descriptors[lowest].opening)
        lowest++;
    return lowest < MAX_DESCRIPTORS ? descriptor_set(process, lowest, descriptor) : -EMFILE;
}

static void update_opening(struct process *process, uint64_t opening, uint64_t offset,
                           uint64_t flags) {
    for (size_t i = 0; i < process->descriptor_count; i++)
        if (process->descriptors[i].opening == opening) {
            process->descriptors[i].offset = offset;
            process->descriptors[i].flags = flags;
        }
}

void descriptor_seek(struct process *process, const struct descriptor *descriptor,
                     uint64_t offset) {
    update_opening(process, descriptor->opening, offset, descriptor->flags);
}

int64_t sys_lseek(struct call *call) {
    const struct descriptor *descriptor = call_descriptor(call, call->argument[0]);
    if (!descriptor)
        return -EBADF;
    const struct file file = call_file(call, descriptor);
    if (S_ISFIFO(file.mode))
        return -ESPIPE;
    const uint64_t bases[] = {
        [SEEK_SET] = 0, [SEEK_CUR] = descriptor->offset, [SEEK_END] = file.size};
    uint32_t whence = call->argument[2];
    call_covers(call, whence != SEEK_DATA && whence != SEEK_HOLE, "to find data or a hole");
    if (S_ISCHR(file.mode) && whence <= SEEK_END && call_is_exact(call))
        return 0; // these devices have no position
    call_covers(call,
                S_ISREG(file.mode) || whence == SEEK_SET ||
                    (whence == SEEK_CUR && !call->argument[1]),
                "on a directory");
    int64_t offset = whence <= SEEK_END ? (int64_t)(bases[whence] + call->argument[1]) : -1;
    if (offset < 0)
        return -EINVAL;
    descriptor_seek(call->process, descriptor, offset);
    return offset;
}

// What a file is always ready for. Standard input is ready too, but only Linux tells of its end.
static int readiness(const struct descriptor *descriptor) {
    return descriptor->node == NODE_STDIN                                       ? 0
           : descriptor->node == NODE_STDOUT || descriptor->node == NODE_STDERR ? POLLOUT
                                                                                : POLLIN | POLLOUT;
}

int64_t sys_poll(struct call *call) {
    int64_t ready = 0;
    if (call->argument[1] > MAX_DESCRIPTORS)
        return -EINVAL;
    for (uint64_t i = 0; i < call->argument[1]; i++) {
        struct pollfd entry;
        uint64_t address = call->argument[0] + i * sizeof entry;
        if (call_get(call, address, &entry, sizeof entry))
            return -EFAULT;
        const struct descriptor *descriptor = call_descriptor(call, entry.fd);
        call_covers(call, !descriptor || !(entry.events & ~readiness(descriptor)),
                    "to wait for input");
        entry.revents = (short)(entry.fd < 0 ? 0
                                : descriptor ? entry.events & (POLLIN | POLLOUT)
                                             : POLLNVAL);
        ready += entry.revents != 0;
        if (call_put(call, address, &entry, sizeof entry))
            return -EFAULT;
    }
    int timeout_ms = (int)call->argument[2];
    if (!ready && timeout_ms)
        thread_sleep(call->thread, CLOCK_KIND_ELAPSED,
                     timeout_ms < 0
                         ? UINT64_MAX
                         : call->machine->state.clock.now_ns + timeout_ms * (SECOND_NS / 1000));
    return ready;
}

int64_t sys_ioctl(struct call *call) {
    const uint32_t tcgets2 = 0x802c542a, request = call->argument[1];
    if (!call_descriptor(call, call->argument[0]))
        return -EBADF;
    call_covers(call,
                request == TCGETS || request == tcgets2 || request == TIOCGWINSZ ||
                    request == TIOCGPGRP,
                "for more than to ask about a terminal");
    return -ENOTTY;
}

int64_t sys_fadvise64(struct call *call) {
    const struct descriptor *descriptor = call_descriptor(call, call->argument[0]);
    if (!call_is_exact(call))
        return 0;
    if (!descriptor || S_ISFIFO(call_file(call, descriptor).mode))
        return descriptor ? -ESPIPE : -EBADF;
    return (int64_t)call->argument[2] < 0 || (uint32_t)call->argument[3] > POSIX_FADV_NOREUSE
               ? -EINVAL
               : 0;
}

static struct descriptor copy_of(const struct descriptor *descriptor, bool close_on_exec) {
    struct descriptor copy = *descriptor;
    copy.close_on_exec = close_on_exec;
    return copy;
}

int64_t sys_fcntl(struct call *call) {
    const uint64_t changeable = O_APPEND | O_NONBLOCK;
    struct descriptor *descriptor = call_descriptor(call, call->argument[0]);
    if (!descriptor)
        return -EBADF;
    switch ((int)call->argument[1]) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        call_covers(call, (uint32_t)call->argument[2] < MAX_DESCRIPTORS, "for a high descriptor");
        return descriptor_add(call->process, (uint32_t)call->argument[2],
                              copy_of(descriptor, (int)call->argument[1] == F_DUPFD_CLOEXEC));
    case F_GETFD:
        return (int64_t)descriptor->close_on_exec;
    case F_SETFD:
        descriptor->close_on_exec = call->argument[2] & FD_CLOEXEC;
        return 0;
    case F_GETFL:
        return (int64_t)descriptor->flags;
    case F_SETFL:
        call_covers(call, !(call->argument[2] & (O_ASYNC | O_DIRECT | O_NOATIME)),
                    "with such flags");
        update_opening(call->process, descriptor->opening, descriptor->offset,
                       (descriptor->flags & ~changeable) | (call->argument[2] & changeable));
        return 0;
    default:
        call_covers(call, false, "for more than flags and copies");
        return -EINVAL;
    }
}

int64_t sys_close(struct call *call) {
    struct descriptor *descriptor = call_descriptor(call, call->argument[0]);
    if (!descriptor)
        return -EBADF;
    *descriptor = (struct descriptor){0};
    return 0;
}

int64_t sys_dup(struct call *call) {
    const struct descriptor *descriptor = call_descriptor(call, call->argument[0]);
    return descriptor ? descriptor_add(call->process, 0, copy_of(descriptor, false)) : -EBADF;
}

static int64_t duplicate_to(struct call *call, bool close_on_exec) {
    const struct descriptor *descriptor = call_descriptor(call, call->argument[0]);
    uint32_t number = call->argument[1];
    if (!descriptor || number >= MAX_DESCRIPTORS)
        return -EBADF;
    return number == (uint32_t)call->argument[0]
               ? number
               : descriptor_set(call->process, number, copy_of(descriptor, close_on_exec));
}

int64_t sys_dup2(struct call *call) {
    return duplicate_to(call, false);
}

int64_t sys_dup3(struct call *call) {
    call_covers(call, !((uint32_t)call->argument[2] & ~O_CLOEXEC), "with unknown flags");
    return (uint32_t)call->argument[0] == (uint32_t)call->argument[1]
               ? -EINVAL
               : duplicate_to(call, call->argument[2] & O_CLOEXEC);
}
