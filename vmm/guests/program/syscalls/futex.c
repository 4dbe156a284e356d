// Implements futex(2), on which the C library builds locks, except for priority inheritance.
#include "vmm/guests/program/syscalls/calls.h"
#include "vmm/guests/program/threads.h"

#include <linux/futex.h>

// 0 if the futex holds `expected`.
static int64_t compare(struct call *call, uint32_t expected) {
    uint32_t value;
    if (call_get(call, call->argument[0], &value, sizeof value))
        return -EFAULT;
    return value == expected ? 0 : -EAGAIN;
}

static int64_t wait_on(struct call *call, uint32_t bitset, bool is_absolute) {
    struct wait wait = {.deadline_ns = UINT64_MAX, .futex = call->argument[0], .bitset = bitset};
    enum clock_kind kind =
        call->argument[1] & FUTEX_CLOCK_REALTIME ? CLOCK_KIND_WALL : CLOCK_KIND_MONOTONIC;
    int64_t problem = call->argument[3]
                          ? call_get_deadline(call, call->argument[3], is_absolute, kind, &wait)
                          : 0;
    if (problem || (problem = compare(call, call->argument[2])))
        return problem;
    wait.ticket = call->process->tickets++;
    call->thread->wait = wait;
    call->thread->status = THREAD_WAITING;
    return 0;
}

static int64_t requeue(struct call *call) {
    struct process *process = call->process;
    int64_t woken = threads_wake(process, call->argument[0], UINT32_MAX, (int)call->argument[2]),
            moved = 0;
    uint64_t tickets = process->tickets;
    for (struct thread *thread;
         moved < (int)call->argument[3] &&
         (thread = thread_first_waiter(process, call->argument[0], UINT32_MAX, tickets));
         moved++) {
        thread->wait.futex = call->argument[4];
        thread->wait.ticket = process->tickets++;
    }
    return woken + moved;
}

int64_t sys_futex(struct call *call) {
    int operation = (int)call->argument[1] & FUTEX_CMD_MASK, limit = (int)call->argument[2];
    uint32_t last = call->argument[5];
    uint32_t bitset =
        operation == FUTEX_WAIT_BITSET || operation == FUTEX_WAKE_BITSET ? last : UINT32_MAX;
    if (call->argument[0] % sizeof(uint32_t) || !bitset)
        return -EINVAL;
    call_covers(call, !(call->argument[1] & FUTEX_CLOCK_REALTIME) || operation == FUTEX_WAIT_BITSET,
                "with a clock that the operation does not take");
    switch (operation) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        return wait_on(call, bitset, operation == FUTEX_WAIT_BITSET);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        return threads_wake(call->process, call->argument[0], bitset, limit > 0 ? limit : 1);
    case FUTEX_REQUEUE:
        return requeue(call);
    case FUTEX_CMP_REQUEUE: {
        int64_t problem = compare(call, last);
        return problem ? problem : requeue(call);
    }
    default:
        return call_unsupported(call, "with priority inheritance or FUTEX_WAKE_OP");
    }
}
