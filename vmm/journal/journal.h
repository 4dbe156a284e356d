// The journal is the log of everything that has reached a machine from outside: writes to its
// memory, faults, input, network frames and so on. Each entry is stamped with the position in the
// run at which it happened. The same image, seed and entries always give the same run, so they are
// all that a recording needs.
//
// This file defines the entries. machine/door.h applies them to a machine and appends them to its
// journal.
#pragma once

#include "vmm/base/history.h"

// The comments say what each kind keeps in `target`, and in the data that follows the entry.
// Recordings hold these numbers, so a new kind goes last.
enum entry_kind {
    ENTRY_WRITE,    // target: address; data: bytes
    ENTRY_REGISTER, // target: thread; data: a struct register_change
    ENTRY_FAULT,    // data: a packed fault; see actions.h
    ENTRY_SEED,     // target: the new seed
    ENTRY_INPUT,    // data: bytes that the guest read from standard input
    ENTRY_MESSAGE,  // target: an enum init_message_type; data: its bytes
    ENTRY_LEAK,     // target: an enum leak; data: the value that came from the host
    ENTRY_FRAME,    // data: a frame for the network card
    ENTRY_CONTROL,  // target: an enum control; data: its value, in 8 bytes
    ENTRY_VARY,     // target: an enum source; data: a struct variation
    ENTRY_KINDS,
};

extern const char *const entry_names[ENTRY_KINDS];

// Each record of the journal is this header, followed by the entry's data.
struct entry {
    // The position of the entry. On clock `exits` time stands still between two exits, and only the
    // count of instructions tells such positions apart.
    uint64_t time_ns, instructions;
    uint64_t kind, target;
};

struct register_change {
    uint64_t index; // An index into `gpr`, or GPR_COUNT for RIP.
    uint64_t value;
};

// An Ethernet frame, with its header and a VLAN tag.
enum { MAX_FRAME_BYTES = 1518 };

// Returns whether an entry from a file or a script has a known kind, and data that fits that kind.
bool entry_is_well_formed(uint64_t kind, uint64_t target, const void *data, size_t size);
