// The numbers and names of the leaks. A leak is a source of nondeterminism that DejaVM normally
// closes, and that `--leak` opens for study. What each one does is in leaks/. The list is here
// because entries of the journal refer to it.
#pragma once

// Stored files hold these numbers, so a new leak goes last.
enum leak {
    LEAK_TSC,
    LEAK_RDRAND,
    LEAK_CPUID,
    LEAK_CLOCK,
    LEAK_GETRANDOM,
    LEAK_PREEMPT,
    LEAK_INTERRUPT,
    LEAK_RDPID,
    LEAK_DISK,
    LEAK_MTIME,
    LEAK_FXSAVE,
    LEAK_X87,
    LEAK_RCPPS,
    LEAK_FLAGS,
    LEAK_TRAP_FLAG,
    LEAK_REP,
    LEAK_MXCSR,
    LEAK_SHADOW,
    LEAK_DEADLINE,
    LEAK_IN_FLIGHT,
    LEAK_DIRTY,
    LEAK_COUNT
};

_Static_assert(LEAK_COUNT < 32, "an image has a bit for each");

extern const char *const leak_names[LEAK_COUNT];
