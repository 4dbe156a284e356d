// A history is a chain of chunks, and is named by its newest. A chunk holds consecutive records,
// each after its size and padded to 8 bytes. It takes more records only while it has one holder, so
// the records that a snapshot sees never change.
#include "vmm/base/history.h"

#include "vmm/base/allocate.h"
#include "vmm/base/spool.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_HELD_BYTES = 1 << 20 };

struct history {
    struct history *earlier;
    size_t references;
    size_t count;       // Of the records in this chunk and all earlier ones.
    size_t held_bytes;  // Added to the history since it was last moved to a file.
    struct buffer held; // The records, unless they are in:
    struct spooled spooled;
};

static size_t stored_size(size_t size) {
    return sizeof(uint64_t) + (size + 7) / 8 * 8;
}

// Nothing is lost if there is no room for the file, so the run goes on.
static void warn_once(const struct error *error) {
    static bool has_warned;
    if (!has_warned)
        fprintf(stderr,
                "dejavm: warning: %s, so output and frames stay in memory; set TMPDIR to a "
                "directory with room\n",
                error->message);
    has_warned = true;
}

// Moves the chunks that are in memory to a file, the oldest first.
static void spill(struct history *newest) {
    struct {
        void **items;
        size_t count, capacity;
    } waiting = {0};
    for (struct history *chunk = newest; chunk && !chunk->spooled.spool; chunk = chunk->earlier) {
        APPEND(waiting, chunk);
        chunk->held_bytes = 0;
    }
    while (waiting.count) {
        struct history *chunk = waiting.items[--waiting.count];
        struct spooled previous = chunk->earlier ? chunk->earlier->spooled : (struct spooled){0};
        struct error error;
        if (!spool_write(&chunk->spooled, &previous, &chunk->held, &error)) {
            warn_once(&error);
            break;
        }
        buffer_free(&chunk->held);
    }
    free(waiting.items);
}

uint8_t *history_append(struct history **holder, size_t size) {
    struct history *chunk = *holder;
    bool is_full = chunk && chunk->held_bytes >= MOST_HELD_BYTES;
    if (is_full)
        spill(chunk);
    if (!chunk || is_full || chunk->references > 1 || chunk->spooled.spool) {
        *holder = allocate(sizeof **holder);
        **holder = (struct history){.earlier = chunk,
                                    .references = 1,
                                    .count = history_count(chunk),
                                    .held_bytes = chunk ? chunk->held_bytes : 0};
        chunk = *holder;
    }
    chunk->count++;
    chunk->held_bytes += stored_size(size);
    uint64_t *words = (uint64_t *)buffer_extend(&chunk->held, stored_size(size));
    words[stored_size(size) / 8 - 1] = 0; // the padding
    words[0] = size;
    return (uint8_t *)(words + 1);
}

void history_add(struct history **holder, const void *bytes, size_t size) {
    uint8_t *record = history_append(holder, size);
    if (size)
        memcpy(record, bytes, size);
}

struct history *history_retain(struct history *history) {
    if (history)
        history->references++;
    return history;
}

void history_release(struct history *history) {
    while (history && --history->references == 0) {
        struct history *earlier = history->earlier;
        buffer_free(&history->held);
        spool_release(&history->spooled);
        free(history);
        history = earlier;
    }
}

struct history *history_earlier(const struct history *history) {
    return history->earlier;
}

size_t history_count(const struct history *history) {
    return history ? history->count : 0;
}

static const struct history *find_chunk(struct history_reader *reader, size_t index) {
    __auto_type path = &reader->path;
    while (path->count && index >= path->items[path->count - 1]->count)
        path->count--;
    if (!path->count)
        APPEND(*path, reader->history);
    const struct history *chunk = path->items[path->count - 1];
    while (index < history_count(chunk->earlier)) {
        chunk = chunk->earlier;
        APPEND(*path, chunk);
    }
    return chunk;
}

// The reader has its own copy, because a branch that shares the chunk may move it to a file.
static void load(struct history_reader *reader, const struct history *chunk) {
    struct buffer *bytes = &reader->bytes;
    bytes->size = reader->offsets.count = 0;
    if (chunk->spooled.spool)
        spool_read(&chunk->spooled, bytes);
    else
        buffer_append(bytes, chunk->held.bytes, chunk->held.size);
    for (size_t at = 0; at < bytes->size; at += stored_size(load64(bytes->bytes + at)))
        APPEND(reader->offsets, at);
    reader->first = history_count(chunk->earlier);
}

struct record history_record(struct history_reader *reader, size_t index) {
    assert(index < history_count(reader->history));
    if (index - reader->first >= reader->offsets.count)
        load(reader, find_chunk(reader, index));
    const uint8_t *start = reader->bytes.bytes + reader->offsets.items[index - reader->first];
    return (struct record){start + sizeof(uint64_t), load64(start)};
}

void history_finish_reading(struct history_reader *reader) {
    free(reader->path.items);
    free(reader->offsets.items);
    buffer_free(&reader->bytes);
    *reader = (struct history_reader){0};
}

void history_last_bytes(const struct history *history, size_t most, struct buffer *bytes) {
    struct history_reader reader = {.history = history};
    size_t index = history_count(history), size = 0;
    while (index && size < most)
        size += history_record(&reader, --index).size;
    for (size_t skipped = size - min64(size, most); index < history_count(history); skipped = 0) {
        struct record record = history_record(&reader, index++);
        buffer_append(bytes, record.bytes + skipped, record.size - skipped);
    }
    history_finish_reading(&reader);
}
