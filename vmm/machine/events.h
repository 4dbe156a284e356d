// What a guest tells the outside, other than by its standard streams: frames, the news of a node's
// commands, and assertions. Events are hashed into the state, and kept in a history.
#pragma once

#include "guest/init/protocol.h"
#include "vmm/machine/machine.h"

// A record of the history is this, followed by its data.
struct event {
    uint64_t time_ns;
    uint64_t kind; // an enum event_kind
    uint64_t target;
};

void event_emit(struct machine *machine, enum event_kind kind, uint64_t target, const void *data,
                size_t size);
