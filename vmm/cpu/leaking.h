// A leaking instruction is one that a program may execute in ring 3, and whose result on real
// hardware would depend on the host: on its clock, its randomness or its make of CPU. No engine
// executes one for a program guest. Each causes an exit instead, and guests/program/traps.c
// emulates it.
#pragma once

#include "vmm/cpu/decode.h"

// What an instruction would show of the host.
enum leaking_kind {
    LEAKING_NOTHING,
    LEAKING_TIME_STAMP,
    LEAKING_CPUID,
    LEAKING_RANDOMNESS,
    LEAKING_PROCESSOR_NUMBER,
    LEAKING_FPU_STATE,
    LEAKING_SHORT_FPU_STATE, // The same, stored in the 16-bit layout.
    LEAKING_EXTENDED_STATE,  // XGETBV and the XSAVE family.
    LEAKING_KINDS,
};

enum leaking_kind leaking_kind_of(const struct decoded *decoded);

static inline bool instruction_leaks(const struct decoded *decoded) {
    return leaking_kind_of(decoded) != LEAKING_NOTHING;
}
