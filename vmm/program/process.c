#include "vmm/program/process.h"

static const struct field wait_fields[] = {
    FIELD(struct wait, clock_kind), FIELD(struct wait, deadline_ns), FIELD(struct wait, futex),
    FIELD(struct wait, bitset),     FIELD(struct wait, ticket),      {0},
};

static const struct field thread_fields[] = {
    FIELD(struct thread, number),
    FIELD(struct thread, status),
    FIELD_STRUCT(struct thread, wait, wait_fields),
    FIELD(struct thread, paused_until_ns),
    FIELD(struct thread, clear_on_exit),
    FIELD(struct thread, blocked_signals),
    FIELD(struct thread, pending_signals),
    FIELD(struct thread, name),
    FIELD_INLINE(struct thread, cpu, cpu_fields),
    {0},
};

static const struct field descriptor_fields[] = {
    FIELD(struct descriptor, opening),       FIELD(struct descriptor, node),
    FIELD(struct descriptor, offset),        FIELD(struct descriptor, flags),
    FIELD(struct descriptor, close_on_exec), {0},
};

const struct field process_fields[] = {
    FIELD(struct process, memory_limit),
    FIELD(struct process, break_start),
    FIELD(struct process, break_end),
    FIELD(struct process, directory),
    FIELD(struct process, openings),
    FIELD(struct process, tickets),
    FIELD(struct process, threads_created),
    FIELD(struct process, current),
    FIELD(struct process, is_chosen),
    FIELD(struct process, slice_end_ns),
    FIELD(struct process, signal_actions),
    FIELD_ARRAY(struct process, descriptors, descriptor_count, descriptor_fields),
    FIELD_ARRAY(struct process, threads, thread_count, thread_fields),
    FIELD_STRUCT(struct process, regions, regions_fields),
    {0},
};
