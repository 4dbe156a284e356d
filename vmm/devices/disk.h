// This is the storage behind the writable data disk, whose interface to the guest is in
// virtio_block.h. Like a real disk, it has a permanent medium and a volatile write cache, and a
// write is safe from a power cut only after a flush.
//
// Both lie in the machine's own memory tree, above any address that its CPU can form. So snapshots,
// hashes and stored files include them with no code of their own. The medium always shows the
// newest data. The cache lists the writes since the last flush, each with the bytes from before and
// after it, so that a power cut can undo any of them.
#pragma once

#include "vmm/devices/device.h"
#include "vmm/memory/tree.h"

enum { SECTOR_BYTES = 512, DISK_CACHE_WRITES = 4096, CERTAIN_PPM = 1000000 };

// The medium and the cache each take one child of the tree's root. RAM is in child 0.
enum { DISK_MEDIUM_BRANCH = 1, DISK_CACHE_BRANCH };
#define BRANCH_PAGES (TREE_PAGES / FANOUT)
#define MAX_DISK_BYTES (UINT64_C(1) << 40)

struct disk {
    uint64_t read_errors_ppm, write_errors_ppm;
    uint64_t random; // The random stream that decides which requests fail.
    uint64_t write_count;
    struct cached_write {
        uint64_t position, size; // within one page
    } writes[DISK_CACHE_WRITES];
};

extern const struct field disk_fields[];

// Replaces the medium with one child of another tree's root. This does not go through the journal,
// so a recording must store the whole state again afterwards.
void disk_insert(struct machine *machine, store_id tree, unsigned branch, uint64_t size);

// Whether the tree has nothing above RAM but a medium of this size and its cache.
bool disk_covers(const struct store *store, store_id memory, uint64_t size);

// Positions and sizes are in bytes, and do not cross a page.
const uint8_t *disk_read(struct machine *machine, uint64_t position);
void disk_write(struct machine *machine, uint64_t position, const uint8_t *bytes, size_t size);
void disk_flush(struct machine *machine);

// Decides at random whether the next request fails.
bool disk_fails(struct machine *machine, bool is_write);

void disk_flip(struct machine *machine, uint64_t bit);
void disk_cut_power(struct machine *machine, enum power_cut cut);
