#include "vmm/base/bytes.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>
#include <xxh_x86dispatch.h>

uint8_t *buffer_extend(struct buffer *buffer, size_t size) {
    buffer->bytes = grow(buffer->bytes, &buffer->capacity, buffer->size + size, 1);
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size) {
    if (size)
        memcpy(buffer_extend(buffer, size), bytes, size);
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

void sort_by_key(void *items, size_t count, size_t item_size) {
    if (count > 1)
        qsort(items, count, item_size, compare_keys);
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
