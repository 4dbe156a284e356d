#include "vmm/machine/events.h"

void event_emit(struct machine *machine, enum event_kind kind, uint64_t target, const void *data,
                size_t size) {
    struct event event = {machine->state.clock.now_ns, kind, target};
    struct stream *stream = &machine->state.events;
    stream->bytes += size;
    stream->hash = hash_extend(hash_extend(stream->hash, &event, sizeof event), data, size);
    if (machine->options.forgets_output)
        return;
    uint8_t *record = history_append(&machine->histories[HISTORY_EVENTS], sizeof event + size);
    memcpy(record, &event, sizeof event);
    if (size)
        memcpy(record + sizeof event, data, size);
}
