#include "vmm/memory/regions.h"

#include <assert.h>

static const char *check_region(const void *object, const struct image *image) {
    (void)image;
    const struct region *region = object;
    if (!region->start || region->start % PAGE_BYTES)
        return "start is not that of a page that can be mapped";
    if (region->end <= region->start || region->end % PAGE_BYTES)
        return "end is not that of a page after the start";
    return region->flags & REGION_MAPPED ? NULL : "flags are those of a hole";
}

static const struct field region_fields[] = {
    FIELD(struct region, start),
    FIELD_BELOW(struct region, end, USER_ADDRESS_END + 1),
    FIELD_BELOW(struct region, flags, REGION_FLAGS_END),
    FIELD_RULES(check_region),
};

static const char *check_layout(const void *object, const struct image *image) {
    (void)image;
    const struct regions *regions = object;
    for (size_t i = 1; i < regions->count; i++) {
        const struct region *below = &regions->items[i - 1], *above = &regions->items[i];
        if (above->start < below->end)
            return "start lies below the end of the region before";
        if (above->start == below->end && above->flags == below->flags)
            return "flags are equal in two neighbours";
    }
    return NULL;
}

const struct field regions_fields[] = {
    FIELD_ARRAY(struct regions, items, count, region_fields),
    FIELD_RULES(check_layout),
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
