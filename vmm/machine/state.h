// All of a machine but its memory, as plain data: no pointers, no padding, nothing of the host.
#pragma once

#include "vmm/base/random.h"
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
    uint64_t guest[]; // the guest's own part
};

// Those outside the guest's part.
extern const struct field state_fields[];

// The field list of each kind of guest begins with these two entries. Its own part is a `type`.
#define FIELD_COMMON_STATE \
    { .name = "", .size = sizeof(struct state), .members = state_fields }
#define FIELD_GUEST_STATE(type, list) \
    { .name = "", .offset = offsetof(struct state, guest), .size = sizeof(type), .members = (list) }
