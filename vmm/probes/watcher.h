// What a debugger asks of a run: to stop at the first thing of interest, or to remember the last.
// Positions are counts of instructions, and the step at position N leads from N to N + 1.
#pragma once

#include "vmm/probes/followed_process.h"

#define ANY_THREAD UINT64_MAX

enum sighting_kind {
    SIGHTING_NONE,
    SIGHTING_BREAKPOINT, // the step is the instruction there
    SIGHTING_WATCHPOINT, // the step uses its bytes
    SIGHTING_ARRIVAL,    // the awaited thread is about to make the step
    SIGHTING_PROGRAM,    // the step is the first of a program that the command has executed
    SIGHTING_STEP,       // only as `last_step`, like the next
    SIGHTING_DIVERSION,  // a fault or an interrupt: the instruction at `address` was not completed
    SIGHTING_KINDS,
};

struct sighting {
    enum sighting_kind kind;
    uint64_t position, thread, address;
    unsigned rights; // of a watchpoint
};

struct watch_query {
    bool stops;                         // at the first sighting
    uint64_t thread;                    // whose last step is wanted; or ANY_THREAD, or 0
    bool awaits_thread;                 // its arrival is a sighting
    bool excuses_thread;                // its breakpoints are not
    uint64_t passed_start, passed_size; // code in which it does not arrive
    uint64_t needed_byte;               // the thread arrives only once Linux has paged this in,
    unsigned needed_right;              // for this right if it is not 0. That changes the run.
};

struct watcher {
    struct watch watch;
    bool follows_command; // and sees nothing else of Linux; otherwise all of that is thread 1
    struct followed_process followed;

    struct machine *machine;
    struct watch_query query;
    uint64_t running, running_since;
    struct sighting sighting, last_step;
};

// Runs between these two are watched, with the points that `watch` has. A run that the watcher
// stops ends as if its limit of instructions had been reached.
void watcher_attach(struct watcher *watcher, struct machine *machine, struct watch_query query);
void watcher_detach(struct watcher *watcher);

void watcher_free(struct watcher *watcher);
