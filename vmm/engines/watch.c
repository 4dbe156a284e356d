#include "vmm/engines/watch.h"

static size_t count_below(const struct watch *watch, uint64_t address) {
    return address ? count_keys_up_to(watch->breakpoints.items, watch->breakpoints.count,
                                      sizeof(uint64_t), address - 1)
                   : 0;
}

uint64_t watch_next_breakpoint(const struct watch *watch, uint64_t address) {
    size_t index = count_below(watch, address);
    return index < watch->breakpoints.count ? watch->breakpoints.items[index] : UINT64_MAX;
}

static bool overlaps(const struct watchpoint *point, uint64_t address, uint64_t size) {
    return address - point->address < point->size || point->address - address < size;
}

const struct watchpoint *watch_find(const struct watch *watch, uint64_t address, uint64_t size,
                                    unsigned rights) {
    for (size_t i = 0; size && i < watch->watchpoints.count; i++) {
        const struct watchpoint *point = &watch->watchpoints.items[i];
        if (point->rights & rights && overlaps(point, address, size))
            return point;
    }
    return NULL;
}

struct watchpoint watch_hull(const struct watch *watch, uint64_t page_address) {
    uint64_t low = PAGE_BYTES, high = 0;
    unsigned rights = 0;
    for (size_t i = 0; i < watch->watchpoints.count; i++) {
        const struct watchpoint *point = &watch->watchpoints.items[i];
        if (!overlaps(point, page_address, PAGE_BYTES))
            continue;
        uint64_t offset = point->address - page_address;
        low = min64(low, offset < PAGE_BYTES ? offset : 0);
        high = max64(high, min64(offset + point->size - 1, PAGE_BYTES - 1) + 1);
        rights |= point->rights;
    }
    return (struct watchpoint){low, high - low, rights};
}

bool watch_mark_page(const struct watch *watch, uint64_t page_address,
                     uint8_t offsets[PAGE_BYTES / 8]) {
    size_t first = count_below(watch, page_address), i = first;
    memset(offsets, 0, PAGE_BYTES / 8);
    for (; i < watch->breakpoints.count && page_floor(watch->breakpoints.items[i]) == page_address;
         i++) {
        size_t offset = watch->breakpoints.items[i] % PAGE_BYTES;
        offsets[offset / 8] |= 1 << offset % 8;
    }
    return i > first;
}
