// What the VMM keeps in a Linux guest's state in order to oversee its processes. The code is in
// guests/linux/system_calls.c and schedule.c.
#pragma once

#include "vmm/kernel/tasks.h"

enum { MAX_PENDING_CALLS = 256 };

// A system call that calls_end() is to see when it returns. A signal's handler may run first, and
// make calls of its own, so the call is recognised by its thread and by where it returns to. For a
// call that makes a thread, `thread` is 0, and it is the return in the new thread that is awaited.
struct pending_call {
    uint64_t thread, rip, rsp;
    struct passage passage;
};

struct oversight {
    struct kernel_layout layout;

    uint64_t is_id_due; // The next process is to get its id from the source `pid`.
    // These two are readings of `busy_ns`: when a thread was last made, and the next point at which
    // the schedule may hold up the CPU. The second is 0 if there is none.
    uint64_t last_clone_ns, next_point_ns;
    uint64_t stalled_until_ns;

    uint64_t page_in; // The address for which CONTROL_PAGE_IN has asked, or 0.

    uint64_t call_count;
    struct pending_call calls[MAX_PENDING_CALLS]; // The oldest is first.
};

extern const struct field oversight_fields[];
