#include "vmm/history.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>

uint8_t *history_append(struct history **holder, size_t size) {
    struct history *record = allocate(sizeof *record + size);
    *record = (struct history){.earlier = *holder, .references = 1, .size = size};
    *holder = record;
    return record->bytes;
}

struct history *history_retain(struct history *history) {
    if (history)
        history->references++;
    return history;
}

void history_release(struct history *history) {
    while (history && --history->references == 0) {
        struct history *earlier = history->earlier;
        free(history);
        history = earlier;
    }
}

const struct history **history_records(const struct history *history) {
    size_t count = 0;
    for (const struct history *record = history; record; record = record->earlier)
        count++;
    const struct history **records = allocate((count + 1) * sizeof(void *));
    for (; history; history = history->earlier)
        records[--count] = history;
    return records;
}
