// A source is one kind of thing that differs between two runs on a real computer. DejaVM gives each
// a fixed value, and a variation gives one of them a seed of its own, so that it changes alone.
//
// Each time that a process takes a value from a source is a read. The reads of each source are
// numbered from 0, and a variation can be confined to some of them. That is how `dejavm why` finds
// the read that matters.
#pragma once

#include <stdint.h>

// Recordings hold these numbers, so a new source goes last.
enum source {
    SOURCE_RANDOM,   // A read is a call of getrandom, a read of a device, RDRAND, or AT_RANDOM.
    SOURCE_ASLR,     // A read is the start of a program.
    SOURCE_CLOCK,    // A read is a look at a clock, or at the times of a file that the guest wrote.
    SOURCE_PID,      // A read is a call of getpid or getppid.
    SOURCE_SCHEDULE, // A read is a point at which a thread may be switched out.
    SOURCE_DIRORDER, // A read is a listing of two names or more.
    SOURCE_MTIME,    // A read is a look at the times of one of the user's files.
    SOURCES,
};

extern const char *const source_names[SOURCES];

struct variation {
    // The reads from `first_read` up to, but not including, `end_read` come from this seed.
    uint64_t seed, first_read, end_read;
    // If this is not 0, the other reads are held steady, so that a small change in timing does not
    // change them: addresses are not randomised, the clock is coarse, and no thread is held up.
    // For `random` it means that no leak reaches AT_RANDOM.
    uint64_t is_steady;
};
