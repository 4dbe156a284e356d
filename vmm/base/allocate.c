#include "vmm/base/allocate.h"

#include "vmm/base/error.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void *checked(void *memory) {
    if (!memory)
        fatal_errno("the host is out of memory");
    return memory;
}

void *allocate(size_t size) {
    return checked(calloc(1, size ? size : 1));
}

void *duplicate(const void *bytes, size_t size) {
    return size ? memcpy(checked(malloc(size)), bytes, size) : allocate(0);
}

char *duplicate_text(const char *text) {
    return duplicate(text, strlen(text) + 1);
}

void prefer_huge_pages(void *block, size_t size) {
    const size_t page = 4096, lead = (uintptr_t)block % page;
    if (size >= 4 << 20)
        madvise((uint8_t *)block - lead, lead + size, MADV_HUGEPAGE);
}

void *grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (items && needed <= *capacity)
        return items;
    *capacity = needed > *capacity * 2 + 8 ? needed : *capacity * 2 + 8;
    items = checked(reallocarray(items, *capacity, item_size));
    prefer_huge_pages(items, *capacity * item_size);
    return items;
}

void *reserve(size_t size) {
    const size_t alignment = 2 << 20;
    uint8_t *area = mmap(NULL, size + alignment, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (area == MAP_FAILED)
        fatal_errno("the host is out of address space");
    size_t lead = -(uintptr_t)area % alignment;
    if (lead)
        munmap(area, lead);
    munmap(area + lead + size, alignment - lead);
    return area + lead;
}
