// Breakpoints and watchpoints that the guest cannot see: they use none of its memory or registers.
// The software engines report to a watch, which decides whether the run goes on.
#pragma once

#include "vmm/cpu/registers.h"
#include "vmm/memory/page.h"

struct watchpoint {
    uint64_t address, size;
    unsigned rights; // the accesses that count: RIGHT_READ, RIGHT_WRITE or both
};

// At each, the machine's count of instructions is exact.
enum watch_event {
    WATCH_LOOK,       // before the first step of a run, and before the next after `wants_look`
    WATCH_BREAKPOINT, // before the instruction there
    WATCH_ENTERED,    // after a kernel's return to ring 3
    WATCH_SYSCALL,    // in the step that leaves ring 3 by SYSCALL; RIP is past it
    WATCH_TRAP,       // the same by any other instruction
    WATCH_DIVERTED,   // the same by a fault or an interrupt
};

// An engine's TLB follows the points, so it must be flushed when they are set.
struct watch {
    struct {
        uint64_t *items;
        size_t count, capacity;
    } breakpoints; // sorted
    struct {
        struct watchpoint *items;
        size_t count, capacity;
    } watchpoints;
    bool wants_look; // if set again during a look, just one step is made
    bool must_stop;  // before the next step

    void (*notice)(struct watch *watch, enum watch_event event, const struct cpu *registers);

    // The step in progress uses bytes of a watchpoint; or with `is_late`, the last one did.
    void (*touch)(struct watch *watch, const struct watchpoint *point, bool is_late);
};

// The first breakpoint at `address` or above, or UINT64_MAX.
uint64_t watch_next_breakpoint(const struct watch *watch, uint64_t address);

// The first watchpoint that counts an access to these bytes with one of `rights`, or NULL.
const struct watchpoint *watch_find(const struct watch *watch, uint64_t address, uint64_t size,
                                    unsigned rights);

// One watchpoint that covers all those in a page, with an offset for its address; or no rights.
struct watchpoint watch_hull(const struct watch *watch, uint64_t page_address);

// Sets a bit for each offset in the page that has a breakpoint, and returns whether there is any.
bool watch_mark_page(const struct watch *watch, uint64_t page_address,
                     uint8_t offsets[PAGE_BYTES / 8]);
