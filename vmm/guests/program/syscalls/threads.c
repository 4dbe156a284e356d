// Making and ending threads. A program guest is one process: there is no fork.
#include "vmm/guests/program/threads.h"
#include "vmm/guests/program/syscalls/calls.h"

#include <asm/prctl.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/prctl.h>

int64_t sys_clone(struct call *call) {
    uint64_t flags = call->argument[0], stack = call->argument[1],
             child_id_address = call->argument[3], tls = call->argument[4];
    if (!(flags & CLONE_THREAD) || !(flags & CLONE_VM))
        return call_unsupported(call, "to fork a process");
    const uint64_t shared = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
    const uint64_t optional = CSIGNAL | CLONE_SYSVSEM | CLONE_DETACHED | CLONE_SETTLS |
                              CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID;
    call_covers(call, (flags & ~optional) == shared, "with such flags");
    if (flags & CLONE_SETTLS && tls >= USER_ADDRESS_END)
        return -EPERM;
    struct thread *child = thread_add(call->process);
    if (!call_covers(call, child, "for more than 1024 threads"))
        return -EAGAIN;
    machine_synchronise(call->machine);
    child->cpu = call->thread->cpu;
    child->cpu.gpr[RAX] = 0;
    child->blocked_signals = call->thread->blocked_signals;
    memcpy(child->name, call->thread->name, sizeof child->name);
    if (stack)
        child->cpu.gpr[RSP] = stack;
    if (flags & CLONE_SETTLS)
        child->cpu.fs_base = tls;
    if (flags & CLONE_CHILD_CLEARTID)
        child->clear_on_exit = child_id_address;
    uint32_t id = thread_id(call->process, child);
    if (flags & CLONE_PARENT_SETTID)
        call_put(call, call->argument[2], &id, sizeof id);
    if (flags & CLONE_CHILD_SETTID)
        call_put(call, child_id_address, &id, sizeof id);
    return id;
}

// For a thread, the C library goes on to clone.
int64_t sys_clone3(struct call *call) {
    uint64_t flags = 0;
    call_get(call, call->argument[0], &flags, sizeof flags);
    call_covers(call, flags & CLONE_THREAD, "to fork a process");
    return -ENOSYS;
}

int64_t sys_set_robust_list(struct call *call) {
    call_covers(call, call->argument[1] == sizeof(struct robust_list_head),
                "with a list of another size");
    call->thread->robust_list = call->argument[0];
    return 0;
}

// With one processor a barrier has nothing to do. musl registers for them in each threaded program.
int64_t sys_membarrier(struct call *call) {
    call_covers(call, (int)call->argument[0] == MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, "");
    return 0;
}

static bool holds_robust_mutex(struct call *call) {
    const uint64_t address = call->thread->robust_list;
    struct robust_list_head head;
    return address && !call_get(call, address, &head, sizeof head) &&
           (uintptr_t)head.list.next != address;
}

int64_t sys_exit(struct call *call) {
    call_covers(call, !holds_robust_mutex(call), "while it holds a robust mutex");
    return thread_end(call->machine, call->thread) ? 0 : sys_exit_group(call);
}

int64_t sys_exit_group(struct call *call) {
    machine_exit(call->machine, (int)call->argument[0]);
    return 0;
}

int64_t sys_gettid(struct call *call) {
    return thread_id(call->process, call->thread);
}

int64_t sys_set_tid_address(struct call *call) {
    call->thread->clear_on_exit = call->argument[0];
    return thread_id(call->process, call->thread);
}

int64_t sys_arch_prctl(struct call *call) {
    struct cpu *cpu = &call->thread->cpu;
    int operation = (int)call->argument[0];
    uint64_t *base =
        operation == ARCH_SET_FS || operation == ARCH_GET_FS ? &cpu->fs_base : &cpu->gs_base;
    if (operation == ARCH_GET_FS || operation == ARCH_GET_GS)
        return call_put(call, call->argument[1], base, sizeof *base);
    if (operation != ARCH_SET_FS && operation != ARCH_SET_GS) {
        const int cet_status = 0x3001; // which glibc tries, and Linux does not have
        call_covers(call, operation == cet_status, "for more than a segment's base");
        return -EINVAL;
    }
    if (call->argument[1] >= USER_ADDRESS_END)
        return -EPERM;
    *base = call->argument[1];
    return 0;
}

int64_t sys_prctl(struct call *call) {
    char name[sizeof call->thread->name];
    if ((int)call->argument[0] == PR_GET_NAME)
        return call_put(call, call->argument[1], call->thread->name, sizeof name);
    if (!call_covers(call, (int)call->argument[0] == PR_SET_NAME, "for more than a thread's name"))
        return -EINVAL;
    if (guest_read_string(call->machine, call->argument[1], name, sizeof name) == -EFAULT)
        return -EFAULT;
    strncpy(call->thread->name, name, sizeof name);
    return 0;
}
