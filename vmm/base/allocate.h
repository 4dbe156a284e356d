// Host memory. None of these return NULL: a host that is out of memory ends the process.
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// Zeroed memory, for free().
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

// Zeroed, 2 MiB-aligned address space that costs nothing until it is touched; for munmap().
__attribute__((returns_nonnull)) void *reserve(size_t size);

// Filling a large block is several times faster after this.
void prefer_huge_pages(void *block, size_t size);
