// Each supported system call has a handler, which is declared here and listed in the table in
// syscalls.c.
//
// A handler returns what the guest gets in RAX: a result, or a negative errno. One that blocks its
// thread returns what the thread gets when it is woken.
//
// A handler answers exactly as Linux would, or not at all. It says with call_covers() which uses of
// the call it has been written for, and any other use ends the run, as one that needs a whole
// kernel.
//
// The host is x86-64 Linux too, so its headers give the guest's constants and structures.
#pragma once

#include "vmm/guests/program/file_system.h"
#include "vmm/guests/program/guest.h"
#include "vmm/machine/access.h"

#include <errno.h>

enum { MAX_TRANSFER_BYTES = 0x7ffff000 };

struct call {
    struct machine *machine;
    struct process *process;
    struct thread *thread;
    uint64_t number, argument[6];
    char uncovered[200]; // the use that the handler does not cover, or ""
};

typedef int64_t syscall_handler(struct call *call);

// Without PART_EXACT_CALLS a machine goes on with whatever the handler answers.
static inline bool call_is_exact(const struct call *call) {
    return machine_has(call->machine, PART_EXACT_CALLS);
}

// Returns `condition`. If it is false, the run ends once the handler has returned, so the handler
// need not look at the result. `use` completes "it calls NAME" with the use that is not covered.
bool call_covers(struct call *call, bool condition, const char *use);

// The same for a use that has no answer at all; returns -ENOSYS.
int64_t call_unsupported(struct call *call, const char *use);

// Both return 0 or -EFAULT.
static inline int64_t call_get(struct call *call, uint64_t address, void *bytes, size_t size) {
    return guest_read(call->machine, address, bytes, size, RIGHT_READ) ? 0 : -EFAULT;
}

static inline int64_t call_put(struct call *call, uint64_t address, const void *bytes,
                               size_t size) {
    return guest_write(call->machine, address, bytes, size, RIGHT_WRITE) ? 0 : -EFAULT;
}

// As call_put(), but a null pointer asks for nothing.
static inline int64_t call_put_optional(struct call *call, uint64_t address, const void *bytes,
                                        size_t size) {
    return address ? call_put(call, address, bytes, size) : 0;
}

// descriptors.c
struct descriptor *call_descriptor(struct call *call, uint64_t number); // NULL if it is not open
struct file call_file(const struct call *call, const struct descriptor *descriptor);
int64_t descriptor_add(struct process *process, uint64_t lowest, struct descriptor descriptor);
void descriptor_seek(struct process *process, const struct descriptor *descriptor, uint64_t offset);
syscall_handler sys_lseek, sys_poll, sys_ioctl, sys_fcntl, sys_close, sys_dup, sys_dup2, sys_dup3,
    sys_fadvise64;

// transfers.c. call_read_file() returns how many bytes it has read, which is fewer only at the end.
size_t call_read_file(struct call *call, uint64_t node, uint64_t offset, void *bytes, size_t size);
syscall_handler sys_read, sys_readv, sys_pread64, sys_write, sys_writev, sys_sendfile,
    sys_copy_file_range, sys_getrandom;

// paths.c
syscall_handler sys_open, sys_openat, sys_stat, sys_lstat, sys_fstat, sys_newfstatat, sys_statx,
    sys_access, sys_faccessat, sys_faccessat2, sys_readlink, sys_readlinkat, sys_getdents64,
    sys_getcwd, sys_chdir;

// memory.c
syscall_handler sys_brk, sys_mmap, sys_munmap, sys_mprotect, sys_mremap, sys_madvise;

// time.c
// Fills the clock and deadline of `wait` from a guest's timespec; returns 0 or a negative errno.
int64_t call_get_deadline(struct call *call, uint64_t address, bool is_absolute,
                          enum clock_kind kind, struct wait *wait);
syscall_handler sys_clock_gettime, sys_clock_getres, sys_gettimeofday, sys_time, sys_times,
    sys_getrusage, sys_nanosleep, sys_clock_nanosleep, sys_pause;

// threads.c, futex.c
syscall_handler sys_clone, sys_clone3, sys_set_robust_list, sys_membarrier, sys_exit,
    sys_exit_group, sys_gettid, sys_set_tid_address, sys_arch_prctl, sys_prctl, sys_futex;

// signals.c
syscall_handler sys_rt_sigaction, sys_rt_sigprocmask, sys_sigaltstack, sys_kill, sys_tkill,
    sys_tgkill;

// identity.c
syscall_handler sys_getpid, sys_getppid, sys_getuid, sys_setuid, sys_umask, sys_uname, sys_sysinfo,
    sys_getrlimit, sys_prlimit64, sys_sched_getaffinity, sys_getcpu;

// sdk.c
syscall_handler sys_dejavm;
