// All of a machine but its memory, as plain data: no pointers, no padding, nothing of the host.
#pragma once

#include "vmm/base/random.h"
#include "vmm/guests/linux/pc.h"
#include "vmm/guests/program/process.h"
#include "vmm/journal/actions.h"
#include "vmm/machine/clock.h"

#define NO_ADDRESS UINT64_MAX

// How much has passed through a standard stream, and a running hash of it.
struct stream {
    uint64_t bytes;
    struct hash hash;
};

struct result {
    uint64_t ended, status;
    uint64_t signal;  // 0 after an exit
    uint64_t address; // that a crash tried to use, or NO_ADDRESS
    char message[256];
};

struct state {
    struct clock clock;
    struct random_streams random;
    struct stream streams[3]; // by descriptor
    struct stream events;
    struct result result;
    struct faults faults;
    union {
        struct process program;
        struct pc pc;
    };
};

// Those outside the union; each kind of guest adds its own.
extern const struct field state_fields[];
