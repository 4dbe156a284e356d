// What can be done to a running machine from outside. A world makes its node and disk faults from
// these, and the explorer its preemptions; each use is a journal entry.
#pragma once

#include "vmm/machine/machine.h"

enum control {
    CONTROL_PAUSE,        // the CPU stands still until this time
    CONTROL_SLOW,         // each instruction takes this many nanoseconds more
    CONTROL_DISK_LATENCY, // each request takes this many nanoseconds more
    CONTROL_READ_ERRORS,  // so many reads in a million fail
    CONTROL_WRITE_ERRORS, // likewise writes and flushes
    CONTROL_DISK_SEED,    // of the disk's own choices
    CONTROL_DISK_FLIP,    // inverts this bit of the medium
    CONTROL_POWER_CUT,    // an enum power_cut; ends the run
    CONTROL_CLOCK_RATE,   // in millionths; 0 for the true one
    // These three are for a program guest.
    CONTROL_TIME_SLICE, // of each thread, or 0 for seeded ones
    CONTROL_PRIORITIES, // as for threads_prioritise()
    CONTROL_DEMOTION,   // of the thread with this number
    // Recordings hold these numbers, so new controls come last. They take no value.
    CONTROL_FREEZE, // Linux's init stops every other process
    CONTROL_RESUME, // Linux goes on although its main command has ended
    CONTROLS,
};

extern const char *const control_names[CONTROLS];

// A refused value changes nothing.
bool control_apply(struct machine *machine, enum control control, uint64_t value,
                   struct error *error);
