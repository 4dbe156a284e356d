// The one door into a machine: whatever changes it from outside is an entry in its journal. The
// same image, seed and entries, each at its time, give the same run.
#pragma once

#include "vmm/base/history.h"

enum entry_kind {
    ENTRY_WRITE,    // target: address; data: bytes
    ENTRY_REGISTER, // target: thread; data: a struct register_change
    ENTRY_FAULT,    // data: a struct fault
    ENTRY_SEED,     // target: the new seed
    ENTRY_INPUT,    // data: bytes that the guest read from standard input
    ENTRY_MESSAGE,  // target: an enum init_message_type; data: its bytes
    ENTRY_LEAK,     // target: an enum leak; data: what it let in
    ENTRY_FRAME,    // data: a frame for the network card
    ENTRY_CONTROL,  // target: an enum control; data: its value, in 8 bytes
    ENTRY_KINDS,
};

extern const char *const entry_names[ENTRY_KINDS];

// A record of the journal is this, followed by its data.
struct entry {
    uint64_t time_ns, instructions; // on clock `exits`, the second tells apart places between exits
    uint64_t kind, target;
};

struct register_change {
    uint64_t index; // in `gpr`, or GPR_COUNT for RIP
    uint64_t value;
};

enum { MAX_FRAME_BYTES = 1518 };

bool entry_is_well_formed(uint64_t kind, uint64_t target, const void *data, size_t size);
