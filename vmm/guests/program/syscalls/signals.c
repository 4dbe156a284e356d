// The calls for signals. A signal can be blocked, ignored or fatal. Handlers are remembered, but a
// program whose handler would have to run needs a Linux guest.
#include "vmm/guests/program/syscalls/calls.h"
#include "vmm/guests/program/threads.h"

#define BIT(signal) (UINT64_C(1) << ((signal)-1))
#define UNBLOCKABLE (BIT(SIGKILL) | BIT(SIGSTOP))
#define STOPPING (BIT(SIGSTOP) | BIT(SIGTSTP) | BIT(SIGTTIN) | BIT(SIGTTOU))
#define HARMLESS (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGURG) | BIT(SIGWINCH) | STOPPING)

static void deliver_pending(struct call *call, struct thread *thread) {
    for (uint64_t due; (due = thread->pending_signals & ~thread->blocked_signals);) {
        int signal = __builtin_ctzll(due) + 1;
        uint64_t handler = call->process->signal_actions[signal - 1].handler;
        thread->pending_signals &= ~BIT(signal);
        if (handler == (uintptr_t)SIG_IGN)
            continue;
        call_covers(call, handler == (uintptr_t)SIG_DFL, "to deliver a signal that has a handler");
        call_covers(call, !(BIT(signal) & STOPPING), "to stop itself");
        if (BIT(signal) & HARMLESS)
            continue;
        machine_crash(call->machine, signal, NO_ADDRESS,
                      signal == SIGABRT ? "aborted" : "the program sent itself the signal");
        return;
    }
}

static bool is_pending(const struct process *process, int signal) {
    for (size_t i = 0; i < process->thread_count; i++)
        if (process->threads[i].pending_signals & BIT(signal))
            return true;
    return false;
}

static void expect_usual_set(struct call *call) {
    call_covers(call, call->argument[3] == sizeof(uint64_t), "with a set of another size");
}

int64_t sys_rt_sigaction(struct call *call) {
    int signal = (int)call->argument[0];
    if (signal < 1 || signal > SIGNALS || (call->argument[1] && BIT(signal) & UNBLOCKABLE))
        return -EINVAL;
    expect_usual_set(call);
    call_covers(call, !call->argument[1] || !is_pending(call->process, signal),
                "for a signal that is pending");
    struct signal_action *action = &call->process->signal_actions[signal - 1], old = *action;
    if (call->argument[1] && call_get(call, call->argument[1], action, sizeof *action))
        return -EFAULT;
    return call_put_optional(call, call->argument[2], &old, sizeof old);
}

int64_t sys_rt_sigprocmask(struct call *call) {
    uint64_t old = call->thread->blocked_signals, given;
    uint32_t how = call->argument[0];
    expect_usual_set(call);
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
    enum { ADDRESS, FLAGS, SIZE, LEAST_BYTES = 2048 };
    uint64_t *stack = call->thread->signal_stack, given[3];
    const uint64_t old[3] = {stack[ADDRESS], stack[SIZE] ? 0 : SS_DISABLE, stack[SIZE]};
    if (call->argument[0] && call_is_exact(call)) {
        if (call_get(call, call->argument[0], given, sizeof given))
            return -EFAULT;
        const uint32_t flags = given[FLAGS];
        call_covers(call, flags == SS_DISABLE || (!flags && given[SIZE] >= LEAST_BYTES),
                    "with such a stack");
        stack[ADDRESS] = flags ? 0 : given[ADDRESS];
        stack[SIZE] = flags ? 0 : given[SIZE];
    }
    return call_put_optional(call, call->argument[1], old, sizeof old);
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
    return thread_find(call->process, (uint32_t)id - process_id(call->process) + 1);
}

int64_t sys_kill(struct call *call) {
    const int process = (int)call->argument[0];
    const bool is_own = call_covers(call, process == process_id(call->process) || process == 0,
                                    "on another process");
    const int64_t result = send(call, is_own ? call->thread : NULL, call->argument[1]);
    // Linux would give it to any thread that does not block it, now or later.
    call_covers(call, !call->thread->pending_signals, "with a signal that the caller blocks");
    return result;
}

int64_t sys_tkill(struct call *call) {
    return send(call, thread_with_id(call, call->argument[0]), call->argument[1]);
}

int64_t sys_tgkill(struct call *call) {
    return send(call,
                (int)call->argument[0] == process_id(call->process)
                    ? thread_with_id(call, call->argument[1])
                    : NULL,
                call->argument[2]);
}
