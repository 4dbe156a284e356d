// Helpers that allocate the host's memory. None of them returns NULL: if the host is out of memory,
// the process ends.
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// Returns zeroed memory, which is released with free().
__attribute__((returns_nonnull)) void *allocate(size_t size);

__attribute__((returns_nonnull)) void *duplicate(const void *bytes, size_t size);
__attribute__((returns_nonnull)) char *duplicate_text(const char *text);

// Returns `items` with room for `needed` of them. Added room is not initialised.
__attribute__((returns_nonnull)) void *grow(void *items, size_t *capacity, size_t needed,
                                            size_t item_size);

// Appends to an array of the shape `struct { T *items; size_t count, capacity; }`.
#define APPEND(list, ...) \
    do { \
        (list).items = grow((list).items, &(list).capacity, (list).count + 1, \
                            sizeof(__typeof__(*(list).items))); \
        (list).items[(list).count] = (__VA_ARGS__); \
        (list).count++; \
    } while (0)

// Returns zeroed address space, aligned to 2 MiB, that costs no memory until it is touched. It is
// released with munmap().
__attribute__((returns_nonnull)) void *reserve(size_t size);

// Asks the host to back the block with huge pages, which makes filling it several times faster.
void prefer_huge_pages(void *block, size_t size);
