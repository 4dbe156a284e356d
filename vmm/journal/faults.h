// The fault schedule is part of the state, so snapshots and branches carry what is still to come.
#pragma once

#include "vmm/base/fields.h"

enum fault_kind {
    FAULT_CLOCK_JUMP, // target: 1 to move the monotonic clock too; amount: signed nanoseconds
    FAULT_FLIP,       // target: address; amount: bit, counted from that address
    FAULT_FAIL,       // target: system call; amount: errno; count: calls
    FAULT_SHORT,      // target: system call; amount: most bytes; count: calls
    FAULT_PAUSE,      // target: thread; amount: nanoseconds
    FAULT_KILL,       // target: thread, or 0 for the program; amount: signal
    FAULT_KINDS,
};

extern const char *const fault_names[FAULT_KINDS];

struct fault {
    uint64_t at_ns, kind, target, amount, count;
};

enum { MAX_FAULTS = 16384 };

// In order of time, and then of arrival. A fault on a system call stays past its time, until the
// guest has made that call `count` times.
struct faults {
    uint64_t count;
    struct fault items[MAX_FAULTS];
};

extern const struct field fault_fields[], faults_fields[];

struct machine;

// Whether it strikes a thread or a system call, which the VMM cannot see in Linux.
bool fault_needs_program(const struct fault *fault);

// False if the schedule is full.
bool faults_add(struct faults *faults, const struct fault *fault);

void faults_apply_due(struct machine *machine);

// When the next fault after `now_ns` is due, or NEVER_NS.
uint64_t faults_next_ns(const struct faults *faults, uint64_t now_ns);

// Uses up one occurrence of the first fault that waits for this system call, if there is one.
bool faults_take_for_syscall(struct faults *faults, uint64_t now_ns, uint64_t number,
                             struct fault *taken);
