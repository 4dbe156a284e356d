// Calls that name files, in the read-only file system of file_system.h.
#include "vmm/guests/program/syscalls/calls.h"
#include "vmm/leaks/leaks.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static struct file file_at(const struct call *call, int64_t node) {
    return file_of(call->machine->image, node);
}

// A static glibc asks where its executable is as it starts, when its heap holds only the first
// thread's storage. It would need the answer only to load a library, and does without. Giving it
// would make every run depend on where the program lies.
static bool is_asked_by_start_up(const struct call *call, const char *path) {
    enum { FIRST_HEAP_BYTES = 128 << 10 };
    const uint64_t heap_bytes = call->process->break_end - call->process->break_start;
    return heap_bytes > 0 && heap_bytes < FIRST_HEAP_BYTES && strcmp(path, "/proc/self/exe") == 0;
}

enum { MAY_BE_EMPTY = AT_EMPTY_PATH, KEEPS_LAST_LINK = AT_SYMLINK_NOFOLLOW };

static int64_t working_directory(struct call *call) {
    return call->process->directory == FIRST_DIRECTORY ? file_first_directory(call->machine)
                                                       : (int64_t)call->process->directory;
}

// Returns a node's number, or a negative errno. `flags` may have the two bits above.
static int64_t resolve(struct call *call, int directory, uint64_t path_address, uint64_t flags) {
    char path[PATH_MAX];
    int problem = guest_read_string(call->machine, path_address, path, sizeof path);
    if (problem)
        return problem;
    int64_t start = NODE_ROOT;
    if (*path != '/' && directory == AT_FDCWD) {
        start = working_directory(call);
    } else if (*path != '/') {
        const struct descriptor *descriptor = call_descriptor(call, directory);
        start = descriptor ? (int64_t)descriptor->node : -EBADF;
    }
    if (start < 0 || !*path)
        return start < 0 || flags & MAY_BE_EMPTY ? start : -ENOENT;
    bool linux_may_have_it = false;
    const int64_t node =
        file_resolve(call->machine, start, path, !(flags & KEEPS_LAST_LINK), &linux_may_have_it);
    char use[sizeof call->uncovered];
    snprintf(use, sizeof use, "on %.150s", path);
    call_covers(call, !linux_may_have_it || is_asked_by_start_up(call, path), use);
    return node;
}

static int64_t open_at(struct call *call, int directory, uint64_t path_address, uint64_t flags) {
    int64_t node = resolve(call, directory, path_address, flags & O_NOFOLLOW ? KEEPS_LAST_LINK : 0);
    const bool is_device = node > NODE_DEV && node <= NODE_URANDOM;
    const bool writes = (flags & O_ACCMODE) != O_RDONLY;
    call_covers(call, is_device || !(flags & (O_CREAT | O_TRUNC) || (writes && node >= 0)),
                "to write a file");
    call_covers(call, !(flags & (O_PATH | O_DIRECT | O_ASYNC)), "with such flags");
    call_covers(call,
                !is_device || node > NODE_STDERR ||
                    (flags & O_ACCMODE) == (node == NODE_STDIN ? O_RDONLY : O_WRONLY),
                "on the other end of a standard stream");
    if (node < 0)
        return node == -ENOENT && flags & O_CREAT ? -EROFS : node;
    uint32_t mode = file_at(call, node).mode;
    if (flags & O_CREAT && flags & O_EXCL)
        return -EEXIST;
    if (flags & O_DIRECTORY && !S_ISDIR(mode))
        return -ENOTDIR;
    if (S_ISLNK(mode))
        return -ELOOP;
    if (writes && (S_ISDIR(mode) || S_ISREG(mode)))
        return S_ISDIR(mode) ? -EISDIR : -EROFS;
    const uint64_t large_file = 0100000; // Linux sets it, though the C library defines it as 0
    const uint64_t kept =
        call_is_exact(call)
            ? (flags | large_file) & ~(O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC)
            : flags & (O_ACCMODE | O_APPEND | O_NONBLOCK);
    return descriptor_add(call->process, 0,
                          (struct descriptor){.opening = ++call->process->openings,
                                              .node = node,
                                              .flags = kept,
                                              .close_on_exec = (flags & O_CLOEXEC) != 0});
}

int64_t sys_open(struct call *call) {
    return open_at(call, AT_FDCWD, call->argument[0], call->argument[1]);
}

int64_t sys_openat(struct call *call) {
    return open_at(call, (int)call->argument[0], call->argument[1], call->argument[2]);
}

static struct stat status_of(struct call *call, int64_t node) {
    static const unsigned minors[] = {
        [NODE_NULL] = 3, [NODE_ZERO] = 5, [NODE_RANDOM] = 8, [NODE_URANDOM] = 9};
    const struct file file = file_at(call, node);
    uint64_t time_ns = source_file_time_ns(call->machine), own_ns = time_ns;
    struct stat status;
    memset(&status, 0, sizeof status);
    status.st_dev = 1;
    status.st_nlink = file.links;
    status.st_ino = file_identify(call->machine, node, &own_ns);
    status.st_mode = file.mode;
    status.st_uid = status.st_gid = USER_ID;
    status.st_size = (off_t)file.size;
    if (call_is_exact(call) && S_ISDIR(status.st_mode))
        status.st_size = PAGE_BYTES;
    if (call_is_exact(call) && node >= NODE_NULL && node <= NODE_URANDOM)
        status.st_rdev = makedev(1, minors[node]);
    status.st_blksize = PAGE_BYTES;
    status.st_blocks = (status.st_size + 511) / 512;
    status.st_atim = status.st_mtim = status.st_ctim =
        to_timespec(leak_is_open(call->machine, LEAK_MTIME) ? time_ns : own_ns);
    return status;
}

static int64_t put_status(struct call *call, int64_t node, uint64_t address) {
    if (node < 0)
        return node;
    const struct stat status = status_of(call, node);
    return call_put(call, address, &status, sizeof status);
}

int64_t sys_stat(struct call *call) {
    return put_status(call, resolve(call, AT_FDCWD, call->argument[0], 0), call->argument[1]);
}

int64_t sys_lstat(struct call *call) {
    return put_status(call, resolve(call, AT_FDCWD, call->argument[0], KEEPS_LAST_LINK),
                      call->argument[1]);
}

int64_t sys_fstat(struct call *call) {
    const struct descriptor *descriptor = call_descriptor(call, call->argument[0]);
    return descriptor ? put_status(call, (int64_t)descriptor->node, call->argument[1]) : -EBADF;
}

int64_t sys_newfstatat(struct call *call) {
    return put_status(call,
                      resolve(call, (int)call->argument[0], call->argument[1], call->argument[3]),
                      call->argument[2]);
}

int64_t sys_statx(struct call *call) {
    if (!call_is_exact(call))
        return -ENOSYS;
    const int64_t node =
        resolve(call, (int)call->argument[0], call->argument[1], call->argument[2]);
    if (node < 0)
        return node;
    const struct stat status = status_of(call, node);
    const struct statx_timestamp time = {.tv_sec = status.st_mtim.tv_sec,
                                         .tv_nsec = status.st_mtim.tv_nsec};
    const struct statx extended = {.stx_mask = STATX_BASIC_STATS,
                                   .stx_blksize = status.st_blksize,
                                   .stx_nlink = status.st_nlink,
                                   .stx_uid = status.st_uid,
                                   .stx_gid = status.st_gid,
                                   .stx_mode = status.st_mode,
                                   .stx_ino = status.st_ino,
                                   .stx_size = status.st_size,
                                   .stx_blocks = status.st_blocks,
                                   .stx_atime = time,
                                   .stx_ctime = time,
                                   .stx_mtime = time,
                                   .stx_rdev_major = major(status.st_rdev),
                                   .stx_rdev_minor = minor(status.st_rdev),
                                   .stx_dev_minor = status.st_dev};
    return call_put(call, call->argument[4], &extended, sizeof extended);
}

static int64_t check_access(struct call *call, int64_t node, uint64_t wanted) {
    if (node < 0)
        return node;
    const uint64_t mode = file_at(call, node).mode;
    const uint64_t rights = node & QUESTION_ID_BIT ? R_OK | (mode & 0111 ? X_OK : 0) : mode;
    const uint64_t missing = wanted & (R_OK | W_OK | X_OK) & ~rights;
    call_covers(call, !(missing & W_OK), "to ask whether it can write a file");
    return missing & W_OK ? -EROFS : missing ? -EACCES : 0;
}

int64_t sys_access(struct call *call) {
    return check_access(call, resolve(call, AT_FDCWD, call->argument[0], 0), call->argument[1]);
}

int64_t sys_faccessat(struct call *call) {
    return check_access(call, resolve(call, (int)call->argument[0], call->argument[1], 0),
                        call->argument[2]);
}

int64_t sys_faccessat2(struct call *call) {
    if (!call_is_exact(call) || call->argument[3] & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW))
        return call_unsupported(call, "with such flags");
    return check_access(call,
                        resolve(call, (int)call->argument[0], call->argument[1], call->argument[3]),
                        call->argument[2]);
}

static int64_t read_link(struct call *call, int directory, const uint64_t arguments[3]) {
    const int64_t node = resolve(call, directory, arguments[0], KEEPS_LAST_LINK);
    if (node < 0 || !S_ISLNK(file_at(call, node).mode) || (int)arguments[2] <= 0)
        return node < 0 ? node : -EINVAL;
    const char *target = file_at(call, node).target;
    const size_t size = min64(strlen(target), (int)arguments[2]);
    return call_put(call, arguments[1], target, size) ? -EFAULT : (int64_t)size;
}

int64_t sys_readlink(struct call *call) {
    return read_link(call, AT_FDCWD, call->argument);
}

int64_t sys_readlinkat(struct call *call) {
    return read_link(call, (int)call->argument[0], call->argument + 1);
}

int64_t sys_getdents64(struct call *call) {
    const struct descriptor *descriptor = call_descriptor(call, call->argument[0]);
    if (!descriptor || !S_ISDIR(call_file(call, descriptor).mode))
        return descriptor ? -ENOTDIR : -EBADF;
    call_covers(call, !file_is_of_kernel(call->machine->image, descriptor->node),
                "to list a directory of the system");
    int64_t used = 0;
    struct directory_entry found;
    for (int64_t result;
         (result = file_list(call->machine, descriptor->node, descriptor->offset, &found));) {
        if (result < 0)
            return result;
        struct dirent64 entry;
        memset(&entry, 0, sizeof entry);
        const int length = snprintf(entry.d_name, sizeof entry.d_name, "%s", found.name);
        entry.d_ino = found.node;
        entry.d_off = (off_t)found.next_position;
        entry.d_reclen = (offsetof(struct dirent64, d_name) + length + 8) & ~7;
        entry.d_type = found.type;
        if (used + entry.d_reclen > (uint32_t)call->argument[2])
            return used ? used : -EINVAL;
        if (call_put(call, call->argument[1] + used, &entry, entry.d_reclen))
            return -EFAULT;
        used += entry.d_reclen;
        descriptor_seek(call->process, descriptor, entry.d_off);
    }
    return used;
}

int64_t sys_getcwd(struct call *call) {
    const int64_t directory = working_directory(call);
    if (directory < 0)
        return directory;
    struct buffer path = {0};
    file_path(call->machine->image, directory, &path);
    buffer_append(&path, "", 1);
    int64_t size = (int64_t)path.size;
    int64_t problem = path.size > call->argument[1]
                          ? -ERANGE
                          : call_put(call, call->argument[0], path.bytes, path.size);
    buffer_free(&path);
    return problem ? problem : size;
}

int64_t sys_chdir(struct call *call) {
    int64_t node = resolve(call, AT_FDCWD, call->argument[0], 0);
    if (node < 0 || !S_ISDIR(file_at(call, node).mode))
        return node < 0 ? node : -ENOTDIR;
    call->process->directory = node;
    return 0;
}
