// A history is an append-only list of records, such as a machine's output or its journal. NULL is
// the empty history. Histories are reference counted, and branches share the records that they have
// in common, so keeping one in a snapshot costs no copy. Only the newest records, about a mebibyte
// of them, are in memory. The older ones are in a temporary file; see spool.h.
#pragma once

#include "vmm/base/bytes.h"

struct history;

// Adds a record of `size` bytes to the history in `*holder`, and returns them to be filled at once.
uint8_t *history_append(struct history **holder, size_t size);

// Adds a record that is a copy of the bytes.
void history_add(struct history **holder, const void *bytes, size_t size);

struct history *history_retain(struct history *history);
void history_release(struct history *history);

// A history is a chain of chunks. This is the history without its newest chunk, or NULL. Histories
// that share a past come to the same pointer by this way.
struct history *history_earlier(const struct history *history);

// The number of records.
size_t history_count(const struct history *history);

// Gives records by their index, and is quick if each is near the one before, in either direction.
// It starts with `history` set and all else zero. Nothing may be added to the history while it is
// read, except through another holder of it.
struct history_reader {
    const struct history *history;
    struct {
        const struct history **items;
        size_t count, capacity;
    } path;              // The chunks from the newest to the one that was read last.
    struct buffer bytes; // That chunk's records.
    size_t first;        // The index of the first of them.
    struct {
        size_t *items;
        size_t count, capacity;
    } offsets; // Where each of them starts.
};

// The bytes are aligned to 8, and stay valid until the reader is used again.
struct record {
    const uint8_t *bytes;
    size_t size;
};

// The oldest record has the index 0.
struct record history_record(struct history_reader *reader, size_t index);
void history_finish_reading(struct history_reader *reader);

// Fills an empty buffer with the end of all the records together: at most `most` bytes.
void history_last_bytes(const struct history *history, size_t most, struct buffer *bytes);
