// Making and ending threads. A program guest is one process: there is no fork.
#include "vmm/program/threads.h"
#include "vmm/program/syscalls/calls.h"

#include <asm/prctl.h>
#include <sched.h>
#include <sys/prctl.h>

int64_t sys_clone(struct call *call) {
    uint64_t flags = call->argument[0], stack = call->argument[1],
             child_id_address = call->argument[3], tls = call->argument[4];
    if (!(flags & CLONE_THREAD) || !(flags & CLONE_VM))
        return call_unsupported(call, "to fork a process");
    if (flags & CLONE_SETTLS && tls >= USER_ADDRESS_END)
        return -EPERM;
    struct thread *child = thread_add(call->process);
    if (!child)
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
    uint32_t id = thread_id(child);
    if (flags & CLONE_PARENT_SETTID)
        call_put(call, call->argument[2], &id, sizeof id);
    if (flags & CLONE_CHILD_SETTID)
        call_put(call, child_id_address, &id, sizeof id);
    return id;
}

int64_t sys_exit(struct call *call) {
    return thread_end(call->machine, call->thread) ? 0 : sys_exit_group(call);
}

int64_t sys_exit_group(struct call *call) {
    machine_exit(call->machine, (int)call->argument[0]);
    return 0;
}

int64_t sys_gettid(struct call *call) {
    return thread_id(call->thread);
}

int64_t sys_set_tid_address(struct call *call) {
    call->thread->clear_on_exit = call->argument[0];
    return thread_id(call->thread);
}

int64_t sys_arch_prctl(struct call *call) {
    struct cpu *cpu = &call->thread->cpu;
    int operation = (int)call->argument[0];
    uint64_t *base =
        operation == ARCH_SET_FS || operation == ARCH_GET_FS ? &cpu->fs_base : &cpu->gs_base;
    if (operation == ARCH_GET_FS || operation == ARCH_GET_GS)
        return call_put(call, call->argument[1], base, sizeof *base);
    if (operation != ARCH_SET_FS && operation != ARCH_SET_GS)
        return -EINVAL;
    if (call->argument[1] >= USER_ADDRESS_END)
        return -EPERM;
    *base = call->argument[1];
    return 0;
}

int64_t sys_prctl(struct call *call) {
    char name[sizeof call->thread->name];
    if ((int)call->argument[0] == PR_GET_NAME)
        return call_put(call, call->argument[1], call->thread->name, sizeof name);
    if ((int)call->argument[0] != PR_SET_NAME)
        return -EINVAL;
    if (guest_read_string(call->machine, call->argument[1], name, sizeof name) == -EFAULT)
        return -EFAULT;
    strncpy(call->thread->name, name, sizeof name);
    return 0;
}
