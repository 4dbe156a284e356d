// An event is something that a guest tells the outside other than through its standard streams: a
// network frame that it sends, the output or the end of a command that init has started, or an
// assertion. Events go into a running hash in the state, and are kept in a history for Lua to read.
#pragma once

#include "guest/init/protocol.h"
#include "vmm/machine/machine.h"

// Each record of that history is this header, followed by the event's data.
struct event {
    uint64_t time_ns;
    uint64_t kind; // an enum event_kind
    uint64_t target;
};

void event_emit(struct machine *machine, enum event_kind kind, uint64_t target, const void *data,
                size_t size);
