#include "vmm/devices/virtio_block.h"

#include "vmm/machine.h"

#include <linux/virtio_blk.h>
#include <linux/virtio_mmio.h>

enum { SECTOR_BYTES = 512, LATENCY_NS = 20000 };

static const struct virtio_model model = {
    .id = VIRTIO_ID_BLOCK,
    .line = VIRTIO_BLOCK_LINE,
    .features = 1 << VIRTIO_BLK_F_RO | 1 << VIRTIO_BLK_F_SEG_MAX,
};

static uint64_t sectors_for(uint64_t disk_bytes) {
    return (disk_bytes + SECTOR_BYTES - 1) / SECTOR_BYTES;
}

static const char *check_block(const void *object, const struct image *image) {
    const struct virtio_block *block = object;
    return block->sectors > sectors_for(image->linux_image.disk_bytes)
               ? "sectors are more than the disk has"
               : NULL;
}

const struct field virtio_block_fields[] = {
    FIELD_INLINE(struct virtio_block, virtio, virtio_fields),
    FIELD(struct virtio_block, sectors),
    FIELD_BELOW(struct virtio_block, deadline_ns, NEVER_NS + 1),
    FIELD_RULES(check_block),
};

static struct virtio_device device_of(struct machine *machine) {
    return (struct virtio_device){machine, &machine->state.pc.block.virtio, &model};
}

void virtio_block_reset(struct virtio_block *block) {
    *block = (struct virtio_block){.deadline_ns = NEVER_NS};
}

void virtio_block_resize(struct machine *machine, uint64_t disk_bytes) {
    struct virtio_device device = device_of(machine);
    uint64_t sectors = sectors_for(disk_bytes);
    if (machine->state.pc.block.sectors == sectors)
        return;
    machine->state.pc.block.sectors = sectors;
    virtio_announce_configuration(&device);
}

static uint64_t read_configuration(const struct virtio_block *block, uint64_t offset,
                                   unsigned size) {
    // A request's header and status take a descriptor each.
    struct virtio_blk_config configuration = {.capacity = block->sectors,
                                              .seg_max = VIRTIO_QUEUE_CAPACITY - 2};
    uint64_t value = 0;
    if (offset + size <= sizeof configuration)
        memcpy(&value, (const uint8_t *)&configuration + offset, size);
    return value;
}

uint64_t virtio_block_read(struct machine *machine, uint64_t offset, unsigned size) {
    struct virtio_device device = device_of(machine);
    if (offset >= VIRTIO_MMIO_CONFIG)
        return read_configuration(&machine->state.pc.block, offset - VIRTIO_MMIO_CONFIG, size);
    return size == 4 ? virtio_read(&device, offset) : 0;
}

void virtio_block_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    struct virtio_block *block = &machine->state.pc.block;
    struct virtio_device device = device_of(machine);
    if (size != 4)
        return;
    if (offset == VIRTIO_MMIO_QUEUE_NOTIFY)
        block->deadline_ns = min64(block->deadline_ns, machine->state.clock.now_ns + LATENCY_NS);
    else
        virtio_write(&device, offset, value);
}

static bool read_sectors(struct machine *machine, const struct virtio_chain *chain, uint64_t first,
                         uint64_t size) {
    uint64_t sectors = machine->state.pc.block.sectors;
    if (size % SECTOR_BYTES || first > sectors || size / SECTOR_BYTES > sectors - first)
        return false;
    for (uint64_t done = 0, part; done < size; done += part) {
        uint64_t position = first * SECTOR_BYTES + done, within = position % PAGE_BYTES;
        const uint8_t *page = tree_page(machine->host->store, machine->image->linux_image.disk,
                                        position / PAGE_BYTES);
        part = min64(size - done, PAGE_BYTES - within);
        if (!virtio_chain_write(machine, chain, done, page + within, part))
            return false;
    }
    return true;
}

static uint8_t perform(struct machine *machine, const struct virtio_chain *chain, uint64_t size) {
    struct virtio_blk_outhdr header;
    if (!virtio_chain_read(machine, chain, 0, &header, sizeof header) ||
        header.type == VIRTIO_BLK_T_OUT)
        return VIRTIO_BLK_S_IOERR;
    if (header.type != VIRTIO_BLK_T_IN)
        return VIRTIO_BLK_S_UNSUPP;
    return read_sectors(machine, chain, header.sector, size) ? VIRTIO_BLK_S_OK : VIRTIO_BLK_S_IOERR;
}

// The last writable byte is for the status, and those before it for the data.
static bool serve(const struct virtio_device *device, const struct virtio_chain *chain) {
    if (chain->writable_bytes == 0 || chain->writable_bytes > UINT32_MAX)
        return false;
    uint64_t data_bytes = chain->writable_bytes - 1;
    uint8_t status = perform(device->machine, chain, data_bytes);
    if (!virtio_chain_write(device->machine, chain, data_bytes, &status, sizeof status))
        return false;
    virtio_return(device, chain, status == VIRTIO_BLK_S_OK || !data_bytes ? data_bytes + 1 : 0);
    return true;
}

void virtio_block_settle(struct machine *machine) {
    struct virtio_block *block = &machine->state.pc.block;
    if (machine->state.clock.now_ns < block->deadline_ns)
        return;
    block->deadline_ns = NEVER_NS;
    struct virtio_device device = device_of(machine);
    struct virtio_chain chain;
    // Counted, because a read into the ring itself could add requests for ever.
    for (size_t i = 0; i < VIRTIO_QUEUE_CAPACITY && virtio_take(&device, &chain); i++)
        if (!serve(&device, &chain))
            virtio_break(&device);
}
