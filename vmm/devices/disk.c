#include "vmm/devices/disk.h"

#include "vmm/devices/pc.h"

static const char *check_write(const void *object, const struct image *image) {
    (void)image;
    const struct cached_write *write = object;
    return write->size && write->size % SECTOR_BYTES == 0 &&
                   write->size <= page_remainder(write->position)
               ? NULL
               : "size is not whole sectors within a page";
}

static const struct field write_fields[] = {
    FIELD_BELOW(struct cached_write, position, MAX_DISK_BYTES),
    FIELD(struct cached_write, size),
    FIELD_RULES(check_write),
};

const struct field disk_fields[] = {
    FIELD(struct disk, read_errors_ppm),
    FIELD(struct disk, write_errors_ppm),
    FIELD(struct disk, random),
    FIELD_ARRAY(struct disk, writes, write_count, write_fields),
    {0},
};

void disk_insert(struct machine *machine, store_id tree, unsigned branch, uint64_t size) {
    struct engine *engine = machine->engine;
    struct store *store = machine->host->store;
    store_id children[FANOUT];
    memcpy(children, store_children(store, engine->operations->commit(engine)), sizeof children);
    children[DISK_MEDIUM_BRANCH] = store_children(store, tree)[branch];
    store_id whole = store_add_node(store, TREE_LEVELS, children, 0);
    store_id root =
        tree_clear(store, whole, DISK_MEDIUM_BRANCH * BRANCH_PAGES + size / PAGE_BYTES, TREE_PAGES);
    engine->operations->checkout(engine, root);
    tree_release(store, whole);
    tree_release(store, root);
    machine_pc(machine)->data_block.sectors = size / SECTOR_BYTES;
    machine_pc(machine)->disk.write_count = 0;
}

bool disk_covers(const struct store *store, store_id memory, uint64_t size) {
    const uint64_t cache = DISK_CACHE_BRANCH * BRANCH_PAGES;
    return tree_is_zero(store, memory, DISK_MEDIUM_BRANCH * BRANCH_PAGES + size / PAGE_BYTES,
                        cache) &&
           tree_is_zero(store, memory, cache + UINT64_C(2) * DISK_CACHE_WRITES, TREE_PAGES);
}

static const uint8_t *read_page(struct machine *machine, unsigned branch, uint64_t page) {
    return machine->engine->operations->read_page(machine->engine, branch * BRANCH_PAGES + page);
}

static uint8_t *write_page(struct machine *machine, unsigned branch, uint64_t page) {
    return machine->engine->operations->write_page(machine->engine, branch * BRANCH_PAGES + page,
                                                   true);
}

const uint8_t *disk_read(struct machine *machine, uint64_t position) {
    return read_page(machine, DISK_MEDIUM_BRANCH, position / PAGE_BYTES) + position % PAGE_BYTES;
}

static uint8_t *write_medium(struct machine *machine, uint64_t position) {
    return write_page(machine, DISK_MEDIUM_BRANCH, position / PAGE_BYTES) + position % PAGE_BYTES;
}

enum version { BEFORE, AFTER };

// A full cache is written back, as a real one may be at any time.
void disk_write(struct machine *machine, uint64_t position, const uint8_t *bytes, size_t size) {
    struct disk *disk = &machine_pc(machine)->disk;
    uint8_t before[PAGE_BYTES];
    if (disk->write_count == DISK_CACHE_WRITES)
        disk_flush(machine);
    uint64_t index = disk->write_count++;
    disk->writes[index] = (struct cached_write){position, size};
    memcpy(before, disk_read(machine, position), size);
    memcpy(write_page(machine, DISK_CACHE_BRANCH, 2 * index + BEFORE), before, size);
    memcpy(write_page(machine, DISK_CACHE_BRANCH, 2 * index + AFTER), bytes, size);
    memcpy(write_medium(machine, position), bytes, size);
}

void disk_flush(struct machine *machine) {
    machine_pc(machine)->disk.write_count = 0;
}

bool disk_fails(struct machine *machine, bool is_write) {
    struct disk *disk = &machine_pc(machine)->disk;
    uint64_t chance_ppm = is_write ? disk->write_errors_ppm : disk->read_errors_ppm;
    return chance_ppm && random_below(&disk->random, CERTAIN_PPM) < chance_ppm;
}

void disk_flip(struct machine *machine, uint64_t bit) {
    *write_medium(machine, bit / 8) ^= 1 << bit % 8;
}

// Puts the old or the new version of a cached write on the medium, but only the sectors that have a
// bit in `sectors`.
static void put(struct machine *machine, uint64_t index, enum version version, unsigned sectors) {
    const struct cached_write *write = &machine_pc(machine)->disk.writes[index];
    uint8_t bytes[PAGE_BYTES];
    memcpy(bytes, read_page(machine, DISK_CACHE_BRANCH, 2 * index + version), write->size);
    for (size_t at = 0; at < write->size; at += SECTOR_BYTES, sectors >>= 1)
        if (sectors & 1)
            memcpy(write_medium(machine, write->position + at), bytes + at, SECTOR_BYTES);
}

enum { ALL_SECTORS = (1 << PAGE_BYTES / SECTOR_BYTES) - 1 };

static void put_some_in_any_order(struct machine *machine, struct disk *disk) {
    uint16_t order[DISK_CACHE_WRITES];
    for (size_t i = 0; i < disk->write_count; i++) {
        size_t place = random_below(&disk->random, i + 1);
        order[i] = place < i ? order[place] : 0;
        order[place] = i;
    }
    for (size_t left = random_below(&disk->random, disk->write_count + 1); left > 0; left--)
        put(machine, order[left - 1], AFTER, ALL_SECTORS);
}

static void put_until_torn(struct machine *machine, struct disk *disk) {
    uint64_t torn = random_below(&disk->random, disk->write_count);
    unsigned whole = (1 << disk->writes[torn].size / SECTOR_BYTES) - 1;
    for (size_t i = 0; i < torn; i++)
        put(machine, i, AFTER, ALL_SECTORS);
    put(machine, torn, AFTER, whole > 1 ? 1 + random_below(&disk->random, whole - 1) : 0);
}

void disk_cut_power(struct machine *machine, enum power_cut cut) {
    struct disk *disk = &machine_pc(machine)->disk;
    for (size_t left = disk->write_count; cut != POWER_CUT_KEEP && left > 0; left--)
        put(machine, left - 1, BEFORE, ALL_SECTORS);
    if (cut == POWER_CUT_REORDER)
        put_some_in_any_order(machine, disk);
    else if (cut == POWER_CUT_TEAR && disk->write_count)
        put_until_torn(machine, disk);
    disk_flush(machine);
}
