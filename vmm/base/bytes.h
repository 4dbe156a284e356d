// Small tools for handling bytes: a buffer that grows, loads from unaligned addresses, and the hash
// function that is used throughout the VMM.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct buffer {
    uint8_t *bytes;
    size_t size, capacity;
};

// Makes room for `size` more bytes.
void buffer_reserve(struct buffer *buffer, size_t size);

// Adds `size` bytes that are not initialised, and returns them.
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size) {
    if (!buffer->bytes || buffer->size + size > buffer->capacity)
        buffer_reserve(buffer, size);
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size) {
    if (size)
        memcpy(buffer_extend(buffer, size), bytes, size);
}

void buffer_free(struct buffer *buffer);

static inline bool buffer_holds(const struct buffer *buffer, uint64_t offset, uint64_t size) {
    return offset <= buffer->size && size <= buffer->size - offset;
}

// A 128-bit XXH3 hash. It detects accidental differences, but an adversary could forge a match;
// digest.h has the hash for that case.
struct hash {
    uint64_t low, high;
};

struct hash hash_bytes(const void *bytes, size_t size);

// Returns the hash of a sequence that continues with these bytes, given the hash of its earlier
// part.
struct hash hash_extend(struct hash earlier, const void *bytes, size_t size);

static inline bool hash_equal(struct hash a, struct hash b) {
    return a.low == b.low && a.high == b.high;
}

static inline bool bytes_are_zero(const void *bytes, size_t size) {
    const uint8_t *first = bytes;
    return size == 0 || (*first == 0 && memcmp(first, first + 1, size - 1) == 0);
}

static inline uint32_t load32(const void *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint64_t load64(const void *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint64_t min64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t max64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

// For qsort() and bsearch() on items that begin with a uint64_t key.
int compare_keys(const void *a, const void *b);

// Sorts items that begin with a uint64_t key.
void sort_by_key(void *items, size_t count, size_t item_size);

// Does a binary search among sorted items that begin with a uint64_t key, and returns how many have
// a key of at most `key`.
size_t count_keys_up_to(const void *items, size_t count, size_t item_size, uint64_t key);
