// Calls that name files, in the read-only file system of files.h.
#include "vmm/base/allocate.h"
#include "vmm/guests/program/syscalls/calls.h"
#include "vmm/leaks/leaks.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static const struct node *node_at(const struct call *call, int64_t node) {
    return &program_image(call->machine->image)->files.items[node];
}

// Whether a Linux guest has something at this absolute path that a program guest may lack. A name
// that ends with a slash stands for all that is below it too.
static bool is_path_of_linux(const char *path) {
    static const char *const names[] = {"/proc/",
                                        "/sys/",
                                        "/dev/",
                                        "/run/",
                                        "/bin/",
                                        "/sbin/",
                                        "/usr/bin/",
                                        "/usr/lib/locale/",
                                        "/usr/lib",
                                        "/usr/lib64",
                                        "/lib",
                                        "/lib64",
                                        "/var",
                                        "/var/tmp",
                                        "/tmp",
                                        "/root",
                                        "/usr",
                                        "/etc",
                                        "/etc/hosts",
                                        "/etc/hostname",
                                        "/etc/nsswitch.conf"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const bool is_tree = names[i][strlen(names[i]) - 1] == '/';
        const size_t length = strlen(names[i]) - is_tree;
        if (strncmp(path, names[i], length) == 0 &&
            (is_tree ? !path[length] || path[length] == '/'
                     : !path[length + strspn(path + length, "/.")]))
            return true;
    }
    return false;
}

// A static glibc asks where its executable is as it starts, when its heap holds only the first
// thread's storage. It would need the answer only to load a library, and does without. Giving it
// would make every run depend on where the program lies.
static bool is_asked_by_start_up(const struct call *call, const char *path) {
    enum { FIRST_HEAP_BYTES = 128 << 10 };
    const uint64_t heap_bytes = call->process->break_end - call->process->break_start;
    return heap_bytes > 0 && heap_bytes < FIRST_HEAP_BYTES && strcmp(path, "/proc/self/exe") == 0;
}

// Reporting a path as missing is right only if a Linux guest would lack it too. Otherwise the
// program needs a kernel.
static void expect_missing_in_linux(struct call *call, size_t directory, const char *path) {
    const struct image *image = call->machine->image;
    struct buffer whole = {0};
    if (*path != '/' && directory != NODE_ROOT)
        files_path(&program_image(image)->files, directory, &whole);
    buffer_append(&whole, "/", *path != '/');
    buffer_append(&whole, path, strlen(path) + 1);
    char use[sizeof call->uncovered];
    snprintf(use, sizeof use, "on %.150s", path);
    const bool is_there = is_path_of_linux((const char *)whole.bytes) ||
                          strcmp(path, (const char *)program_image(image)->arguments.bytes) == 0;
    call_covers(call, !is_there || is_asked_by_start_up(call, path), use);
    buffer_free(&whole);
}

// Warns if the missing file is an argument that exists on the host, which is the likeliest reason
// for a first run to fail.
static void hint_at_missing_file(struct machine *machine, const char *path) {
    const struct buffer *arguments = &program_image(machine->image)->arguments;
    if (machine->image->is_foreign)
        return;
    for (size_t at = 0; at < arguments->size; at += strlen((const char *)arguments->bytes + at) + 1)
        if (at && strcmp((const char *)arguments->bytes + at, path) == 0 && access(path, F_OK) == 0)
            machine_warn(machine, "the guest cannot see %s unless it is given with --with", path);
}

// Returns a node's number, or a negative errno.
static int64_t resolve(struct call *call, int directory, uint64_t path_address, bool may_be_empty) {
    char path[PATH_MAX];
    int problem = guest_read_string(call->machine, path_address, path, sizeof path);
    if (problem)
        return problem;
    uint64_t start = call->process->directory;
    if (directory != AT_FDCWD && *path != '/') {
        const struct descriptor *descriptor = call_descriptor(call, directory);
        if (!descriptor)
            return -EBADF;
        start = descriptor->node;
    }
    if (!*path)
        return may_be_empty ? (int64_t)start : -ENOENT;
    const int64_t node = files_resolve(&program_image(call->machine->image)->files, start, path);
    if (node == -ENOENT)
        expect_missing_in_linux(call, start, path);
    if (node == -ENOENT && !*call->uncovered)
        hint_at_missing_file(call->machine, path);
    return node;
}

static int64_t open_at(struct call *call, int directory, uint64_t path_address, uint64_t flags) {
    int64_t node = resolve(call, directory, path_address, false);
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
    uint32_t mode = node_at(call, node)->mode;
    if (flags & O_CREAT && flags & O_EXCL)
        return -EEXIST;
    if (flags & O_DIRECTORY && !S_ISDIR(mode))
        return -ENOTDIR;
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
    struct stat status;
    memset(&status, 0, sizeof status);
    status.st_dev = status.st_nlink = 1;
    status.st_ino = node + 1;
    status.st_mode = node_at(call, node)->mode;
    status.st_uid = status.st_gid = USER_ID;
    status.st_size = (off_t)node_at(call, node)->content.size;
    if (call_is_exact(call) && S_ISDIR(status.st_mode))
        status.st_size = PAGE_BYTES;
    if (call_is_exact(call) && node >= NODE_NULL && node <= NODE_URANDOM)
        status.st_rdev = makedev(1, minors[node]);
    status.st_blksize = PAGE_BYTES;
    status.st_blocks = (status.st_size + 511) / 512;
    status.st_atim = status.st_mtim = status.st_ctim =
        to_timespec(source_file_time_ns(call->machine));
    return status;
}

static int64_t put_status(struct call *call, int64_t node, uint64_t address) {
    if (node < 0)
        return node;
    const struct stat status = status_of(call, node);
    return call_put(call, address, &status, sizeof status);
}

int64_t sys_stat(struct call *call) {
    return put_status(call, resolve(call, AT_FDCWD, call->argument[0], false), call->argument[1]);
}

int64_t sys_fstat(struct call *call) {
    const struct descriptor *descriptor = call_descriptor(call, call->argument[0]);
    return descriptor ? put_status(call, (int64_t)descriptor->node, call->argument[1]) : -EBADF;
}

int64_t sys_newfstatat(struct call *call) {
    return put_status(
        call,
        resolve(call, (int)call->argument[0], call->argument[1], call->argument[3] & AT_EMPTY_PATH),
        call->argument[2]);
}

int64_t sys_statx(struct call *call) {
    if (!call_is_exact(call))
        return -ENOSYS;
    const int64_t node =
        resolve(call, (int)call->argument[0], call->argument[1], call->argument[2] & AT_EMPTY_PATH);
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
    uint64_t missing = wanted & (R_OK | W_OK | X_OK) & ~node_at(call, node)->mode;
    call_covers(call, !(missing & W_OK), "to ask whether it can write a file");
    return missing & W_OK ? -EROFS : missing ? -EACCES : 0;
}

int64_t sys_access(struct call *call) {
    return check_access(call, resolve(call, AT_FDCWD, call->argument[0], false), call->argument[1]);
}

int64_t sys_faccessat(struct call *call) {
    return check_access(call, resolve(call, (int)call->argument[0], call->argument[1], false),
                        call->argument[2]);
}

int64_t sys_faccessat2(struct call *call) {
    if (!call_is_exact(call) || call->argument[3] & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW))
        return call_unsupported(call, "with such flags");
    return sys_faccessat(call);
}

// There are no links.
static int64_t read_link(int64_t node) {
    return node < 0 ? node : -EINVAL;
}

int64_t sys_readlink(struct call *call) {
    return read_link(resolve(call, AT_FDCWD, call->argument[0], false));
}

int64_t sys_readlinkat(struct call *call) {
    return read_link(resolve(call, (int)call->argument[0], call->argument[1], false));
}

// Positions 0 and 1 of a directory are "." and "..".
static void describe_entry(const struct call *call, size_t directory, uint64_t position,
                           struct dirent64 *entry) {
    const struct node *parent = node_at(call, (int64_t)directory);
    size_t node = position == 0   ? directory
                  : position == 1 ? parent->parent
                                  : parent->children.items[position - 2];
    memset(entry, 0, sizeof *entry);
    int length = snprintf(entry->d_name, sizeof entry->d_name, "%s",
                          position < 2 ? &".."[1 - position] : node_at(call, (int64_t)node)->name);
    entry->d_ino = node + 1;
    entry->d_off = (off_t)position + 1;
    entry->d_reclen = (offsetof(struct dirent64, d_name) + length + 8) & ~7;
    entry->d_type = IFTODT(node_at(call, (int64_t)node)->mode);
}

static bool is_directory_of_linux(const struct call *call, size_t node) {
    if (node_at(call, (int64_t)node)->parent == NODE_ROOT &&
        strcmp(node_at(call, (int64_t)node)->name, "etc") == 0)
        return true;
    while (node_at(call, (int64_t)node)->parent != NODE_ROOT)
        node = node_at(call, (int64_t)node)->parent;
    const char *top = node_at(call, (int64_t)node)->name;
    return node <= NODE_DEV || strcmp(top, "proc") == 0 || strcmp(top, "sys") == 0;
}

int64_t sys_getdents64(struct call *call) {
    const struct descriptor *descriptor = call_descriptor(call, call->argument[0]);
    if (!descriptor || !S_ISDIR(call_node(call, descriptor)->mode))
        return descriptor ? -ENOTDIR : -EBADF;
    call_covers(call, !is_directory_of_linux(call, descriptor->node),
                "to list a directory of the system");
    int64_t used = 0;
    while (descriptor->offset < call_node(call, descriptor)->children.count + 2) {
        struct dirent64 entry;
        describe_entry(call, descriptor->node, descriptor->offset, &entry);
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
    struct buffer path = {0};
    files_path(&program_image(call->machine->image)->files, call->process->directory, &path);
    buffer_append(&path, "", 1);
    int64_t size = (int64_t)path.size;
    int64_t problem = path.size > call->argument[1]
                          ? -ERANGE
                          : call_put(call, call->argument[0], path.bytes, path.size);
    buffer_free(&path);
    return problem ? problem : size;
}

int64_t sys_chdir(struct call *call) {
    int64_t node = resolve(call, AT_FDCWD, call->argument[0], false);
    if (node < 0 || !S_ISDIR(node_at(call, node)->mode))
        return node < 0 ? node : -ENOTDIR;
    call->process->directory = node;
    return 0;
}
