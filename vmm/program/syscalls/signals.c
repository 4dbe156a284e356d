// Signals can be blocked, ignored, or fatal. Handlers are remembered but never run.
#include "vmm/program/syscalls/calls.h"
#include "vmm/program/threads.h"

#define BIT(signal) (UINT64_C(1) << ((signal)-1))
#define UNBLOCKABLE (BIT(SIGKILL) | BIT(SIGSTOP))
#define HARMLESS \
    (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGURG) | BIT(SIGWINCH) | BIT(SIGSTOP) | BIT(SIGTSTP) | \
     BIT(SIGTTIN) | BIT(SIGTTOU))

static void deliver_pending(struct call *call, struct thread *thread) {
    for (uint64_t due; (due = thread->pending_signals & ~thread->blocked_signals);) {
        int signal = __builtin_ctzll(due) + 1;
        uint64_t handler = call->process->signal_actions[signal - 1].handler;
        thread->pending_signals &= ~BIT(signal);
        if (handler == (uintptr_t)SIG_IGN || BIT(signal) & HARMLESS)
            continue;
        if (handler != (uintptr_t)SIG_DFL)
            machine_warn(call->machine,
                         "a program guest's signal handlers never run, so signal %d ends it",
                         signal);
        machine_crash(call->machine, signal, NO_ADDRESS,
                      signal == SIGABRT ? "aborted" : "the program sent itself the signal");
        return;
    }
}

int64_t sys_rt_sigaction(struct call *call) {
    int signal = (int)call->argument[0];
    if (signal < 1 || signal > SIGNALS || (call->argument[1] && BIT(signal) & UNBLOCKABLE))
        return -EINVAL;
    struct signal_action *action = &call->process->signal_actions[signal - 1], old = *action;
    if (call->argument[1] && call_get(call, call->argument[1], action, sizeof *action))
        return -EFAULT;
    return call_put_optional(call, call->argument[2], &old, sizeof old);
}

int64_t sys_rt_sigprocmask(struct call *call) {
    uint64_t old = call->thread->blocked_signals, given;
    uint32_t how = call->argument[0];
    if (call->argument[1]) {
        if (call_get(call, call->argument[1], &given, sizeof given))
            return -EFAULT;
        if (how > SIG_SETMASK)
            return -EINVAL;
        const uint64_t masks[] = {
            [SIG_BLOCK] = old | given, [SIG_UNBLOCK] = old & ~given, [SIG_SETMASK] = given};
        call->thread->blocked_signals = masks[how] & ~UNBLOCKABLE;
        deliver_pending(call, call->thread);
    }
    return call_put_optional(call, call->argument[2], &old, sizeof old);
}

int64_t sys_sigaltstack(struct call *call) {
    const uint64_t none[3] = {0, SS_DISABLE, 0};
    return call_put_optional(call, call->argument[1], none, sizeof none);
}

static int64_t send(struct call *call, struct thread *thread, uint32_t signal) {
    if (!thread || signal > SIGNALS)
        return thread ? -EINVAL : -ESRCH;
    if (signal)
        thread->pending_signals |= BIT(signal);
    deliver_pending(call, thread);
    return 0;
}

static struct thread *thread_with_id(struct call *call, uint64_t id) {
    return thread_find(call->process, (uint32_t)id - PROCESS_ID + 1);
}

int64_t sys_kill(struct call *call) {
    int process = (int)call->argument[0];
    return send(call, process == PROCESS_ID || process == 0 ? call->thread : NULL,
                call->argument[1]);
}

int64_t sys_tkill(struct call *call) {
    return send(call, thread_with_id(call, call->argument[0]), call->argument[1]);
}

int64_t sys_tgkill(struct call *call) {
    return send(
        call, (int)call->argument[0] == PROCESS_ID ? thread_with_id(call, call->argument[1]) : NULL,
        call->argument[2]);
}
