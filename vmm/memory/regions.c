#include "vmm/memory/regions.h"

#include <assert.h>

static const struct field region_fields[] = {
    FIELD(struct region, start),
    FIELD(struct region, end),
    FIELD(struct region, flags),
    {0},
};

const struct field regions_fields[] = {
    FIELD_ARRAY(struct regions, items, count, region_fields),
    {0},
};

static size_t first_ending_above(const struct regions *regions, uint64_t address) {
    size_t at = count_keys_up_to(regions->items, regions->count, sizeof *regions->items, address);
    return at && regions->items[at - 1].end > address ? at - 1 : at;
}

const struct region *regions_from(const struct regions *regions, uint64_t address) {
    size_t at = first_ending_above(regions, address);
    return at < regions->count ? &regions->items[at] : NULL;
}

uint64_t regions_flags(const struct regions *regions, uint64_t address) {
    const struct region *region = regions_from(regions, address);
    return region && region->start <= address ? region->flags : 0;
}

static void add_piece(struct region *pieces, size_t *count, struct region piece) {
    if (piece.start >= piece.end || !piece.flags)
        return;
    if (*count && pieces[*count - 1].end == piece.start && pieces[*count - 1].flags == piece.flags)
        pieces[*count - 1].end = piece.end;
    else
        pieces[(*count)++] = piece;
}

void regions_set(struct regions *regions, uint64_t start, uint64_t end, uint64_t flags) {
    assert(start > 0 && start < end && regions_have_room(regions));
    // Regions [first, last) overlap or touch the range; at most three pieces replace them.
    struct region *items = regions->items, pieces[3];
    size_t first = first_ending_above(regions, start - 1), count = 0;
    size_t last = count_keys_up_to(items, regions->count, sizeof *items, end);
    if (first < last)
        add_piece(pieces, &count, (struct region){items[first].start, start, items[first].flags});
    add_piece(pieces, &count, (struct region){start, end, flags});
    if (first < last)
        add_piece(pieces, &count, (struct region){end, items[last - 1].end, items[last - 1].flags});
    memmove(items + first + count, items + last, (regions->count - last) * sizeof *items);
    memcpy(items + first, pieces, count * sizeof *items);
    regions->count += count - (last - first);
}

uint64_t regions_span(const struct regions *regions, uint64_t address, uint64_t size,
                      unsigned rights) {
    uint64_t reached = address;
    for (size_t i = first_ending_above(regions, address); i < regions->count; i++) {
        const struct region *region = &regions->items[i];
        if (reached - address >= size || region->start > reached ||
            rights & ~region_rights(region->flags))
            break;
        reached = region->end;
    }
    return min64(reached - address, size);
}

bool regions_are_free(const struct regions *regions, uint64_t start, uint64_t end) {
    const struct region *region = regions_from(regions, start);
    return !region || region->start >= end;
}

uint64_t regions_find_free(const struct regions *regions, uint64_t start, uint64_t end,
                           uint64_t size) {
    for (size_t i = first_ending_above(regions, start); i < regions->count; i++) {
        if (regions->items[i].start >= start && regions->items[i].start - start >= size)
            break;
        start = regions->items[i].end;
    }
    return start <= end && end - start >= size ? start : 0;
}
