#include "vmm/base/bytes.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>
#include <xxh_x86dispatch.h>

void buffer_reserve(struct buffer *buffer, size_t size) {
    buffer->bytes = grow(buffer->bytes, &buffer->capacity, buffer->size + size, 1);
}

void buffer_free(struct buffer *buffer) {
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

struct hash hash_bytes(const void *bytes, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (struct hash){hash.low64, hash.high64};
}

struct hash hash_extend(struct hash earlier, const void *bytes, size_t size) {
    struct hash pair[2] = {earlier, hash_bytes(bytes, size)};
    return hash_bytes(pair, sizeof pair);
}

int compare_keys(const void *a, const void *b) {
    return (load64(a) > load64(b)) - (load64(a) < load64(b));
}

// Moves the items to `to`, in the order of one byte of their keys, and otherwise as they were.
static void sort_by_byte(const uint8_t *from, uint8_t *to, size_t count, size_t item_size,
                         unsigned byte) {
    size_t starts[UINT8_MAX + 2] = {0};
    for (size_t i = 0; i < count; i++)
        starts[from[i * item_size + byte] + 1]++;
    for (size_t value = 1; value <= UINT8_MAX; value++)
        starts[value] += starts[value - 1];
    for (const uint8_t *item = from; item < from + count * item_size; item += item_size)
        memcpy(to + starts[item[byte]]++ * item_size, item, item_size);
}

// A long list gets a radix sort, with a pass for each byte in which its keys differ.
void sort_by_key(void *items, size_t count, size_t item_size) {
    enum { FEWEST_FOR_RADIX = 48 };
    if (count < FEWEST_FOR_RADIX) {
        if (count > 1)
            qsort(items, count, item_size, compare_keys);
        return;
    }
    uint8_t *spare = duplicate(items, count * item_size), *from = items, *to = spare;
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= load64(from + i * item_size) ^ load64(from);
    for (unsigned byte = 0; byte < sizeof differing; byte++)
        if (differing >> 8 * byte & UINT8_MAX) {
            sort_by_byte(from, to, count, item_size, byte);
            to = from;
            from = from == spare ? items : spare;
        }
    if (from == spare)
        memcpy(items, spare, count * item_size);
    free(spare);
}

size_t count_keys_up_to(const void *items, size_t count, size_t item_size, uint64_t key) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (load64((const uint8_t *)items + middle * item_size) <= key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
