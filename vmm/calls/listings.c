// The source `dirorder`, which changes the order of the entries that one call of getdents64 gives.
#include "vmm/base/allocate.h"
#include "vmm/calls/parts.h"

#include <dirent.h>
#include <stdlib.h>

enum { NAME_OFFSET = offsetof(struct dirent64, d_name), MOST_LISTING_BYTES = 64 << 20 };

struct entry_place {
    uint64_t key, offset, size; // The entries are sorted by `key`.
};

struct entry_places {
    struct entry_place *items;
    size_t count, capacity;
};

// Returns how many entries are neither "." nor "..", or 0 if the listing is malformed.
static size_t find_entries(const uint8_t *bytes, size_t size, struct entry_places *places) {
    size_t named = 0;
    for (size_t at = 0, length; at < size; at += length) {
        length = size - at > NAME_OFFSET
                     ? load32(bytes + at + offsetof(struct dirent64, d_reclen)) & UINT16_MAX
                     : 0;
        const char *name = (const char *)bytes + at + NAME_OFFSET;
        if (length <= NAME_OFFSET || length > size - at || !memchr(name, 0, length - NAME_OFFSET))
            return 0;
        APPEND(*places, (struct entry_place){at, at, length});
        named += strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
    }
    return named;
}

// The order follows from the seed and the names, so a directory that is listed twice is in the same
// order twice. An odd seed gives the reverse of the even one before it, and 0 changes nothing.
static void sort_entries(const uint8_t *bytes, struct entry_places *places, uint64_t seed) {
    for (struct entry_place *place = places->items; place < places->items + places->count;
         place++) {
        if (seed > 1)
            place->key = random_stream(seed / 2, (const char *)bytes + place->offset + NAME_OFFSET);
        place->key = seed % 2 ? ~place->key : place->key;
    }
    sort_by_key(places->items, places->count, sizeof *places->items);
}

void vary_listing(struct machine *machine, const struct caller *caller, struct cpu *cpu,
                  const struct passage *passage) {
    (void)caller, (void)passage;
    const uint64_t size = cpu->gpr[RAX];
    if (!size || size > MOST_LISTING_BYTES)
        return;
    uint8_t *bytes = allocate(size);
    struct entry_places places = {0};
    struct reading reading = {0};
    if (guest_read(machine, cpu->gpr[RSI], bytes, size, 0) &&
        find_entries(bytes, size, &places) > 1)
        reading = sources_read(machine, SOURCE_DIRORDER, "getdents64");
    if (reading.is_varied && places.count) {
        // The last entry says where the next call goes on, and a process may seek there.
        const size_t next = offsetof(struct dirent64, d_off);
        const uint64_t end = load64(bytes + places.items[places.count - 1].offset + next);
        sort_entries(bytes, &places, reading.seed);
        memcpy(bytes + places.items[places.count - 1].offset + next, &end, sizeof end);
        for (size_t i = 0, at = 0; i < places.count; at += places.items[i++].size)
            guest_write(machine, cpu->gpr[RSI] + at, bytes + places.items[i].offset,
                        places.items[i].size, RIGHT_WRITE);
    }
    free(places.items);
    free(bytes);
}
