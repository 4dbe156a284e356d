// A history is an immutable list of records, named by its newest; NULL is the empty one. Branches
// share what they have in common, so keeping one in a snapshot costs a single count.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct history {
    struct history *earlier;
    size_t references, size;
    _Alignas(8) uint8_t bytes[];
};

// Adds a record of `size` bytes to the history in `*holder`, and returns them to be filled.
uint8_t *history_append(struct history **holder, size_t size);

struct history *history_retain(struct history *history);
void history_release(struct history *history);

// The records from oldest to newest, in an array that ends with NULL; for free().
const struct history **history_records(const struct history *history);
