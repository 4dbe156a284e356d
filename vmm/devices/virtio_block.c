#include "vmm/devices/virtio_block.h"

#include "vmm/devices/pc.h"
#include "vmm/leaks/leaks.h"

#include <linux/virtio_blk.h>
#include <linux/virtio_mmio.h>

static const struct virtio_model image_model = {
    .id = VIRTIO_ID_BLOCK,
    .line = VIRTIO_BLOCK_LINE,
    .queues = 1,
    .features = 1 << VIRTIO_BLK_F_RO | 1 << VIRTIO_BLK_F_SEG_MAX,
};

static const struct virtio_model data_model = {
    .id = VIRTIO_ID_BLOCK,
    .line = VIRTIO_DATA_LINE,
    .queues = 1,
    .features = 1 << VIRTIO_BLK_F_FLUSH | 1 << VIRTIO_BLK_F_SEG_MAX,
};

enum { IMAGE_LATENCY_NS = 20000, DATA_LATENCY_NS = 100000 };

const struct field virtio_block_fields[] = {
    FIELD_INLINE(struct virtio_block, virtio, virtio_fields),
    FIELD_BELOW(struct virtio_block, sectors, MAX_DISK_BYTES / SECTOR_BYTES + 1),
    FIELD_BELOW(struct virtio_block, extra_latency_ns, NEVER_NS),
    FIELD_BELOW(struct virtio_block, deadline_ns, NEVER_NS + 1),
    {0},
};

// Identifies one of the two disks. It is built for a call, and is not stored.
struct drive {
    struct virtio_device device;
    struct virtio_block *block;
    bool is_data;
};

static struct drive drive_of(struct machine *machine, bool is_data) {
    struct virtio_block *block =
        is_data ? &machine_pc(machine)->data_block : &machine_pc(machine)->block;
    return (struct drive){
        {machine, &block->virtio, is_data ? &data_model : &image_model, 0}, block, is_data};
}

void virtio_block_reset(struct virtio_block *block) {
    *block = (struct virtio_block){.deadline_ns = NEVER_NS};
}

void virtio_block_resize(struct machine *machine, uint64_t disk_bytes) {
    struct drive drive = drive_of(machine, false);
    uint64_t sectors = (disk_bytes + SECTOR_BYTES - 1) / SECTOR_BYTES;
    if (drive.block->sectors == sectors)
        return;
    drive.block->sectors = sectors;
    virtio_announce_configuration(&drive.device);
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

static uint64_t read_register(struct drive drive, uint64_t offset, unsigned size) {
    if (offset >= VIRTIO_MMIO_CONFIG)
        return read_configuration(drive.block, offset - VIRTIO_MMIO_CONFIG, size);
    return size == 4 ? virtio_read(&drive.device, offset) : 0;
}

static void write_register(struct drive drive, uint64_t offset, unsigned size, uint64_t value) {
    struct virtio_block *block = drive.block;
    uint64_t done_ns = drive.device.machine->state.clock.now_ns + block->extra_latency_ns +
                       (drive.is_data ? DATA_LATENCY_NS : IMAGE_LATENCY_NS);
    if (size == 4 && offset == VIRTIO_MMIO_QUEUE_NOTIFY)
        block->deadline_ns =
            min64(block->deadline_ns, done_ns + source_disk_delay_ns(drive.device.machine));
    else if (size == 4)
        virtio_write(&drive.device, offset, value);
}

uint64_t virtio_block_read(struct machine *machine, uint64_t offset, unsigned size) {
    return read_register(drive_of(machine, false), offset, size);
}

uint64_t virtio_data_read(struct machine *machine, uint64_t offset, unsigned size) {
    return read_register(drive_of(machine, true), offset, size);
}

void virtio_block_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    write_register(drive_of(machine, false), offset, size, value);
}

void virtio_data_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    write_register(drive_of(machine, true), offset, size, value);
}

// Moves bytes that lie in one page of the disk, and at `offset` in the request's data.
typedef bool mover(const struct drive *drive, const struct virtio_chain *chain, uint64_t offset,
                   uint64_t position, size_t size);

static bool read_part(const struct drive *drive, const struct virtio_chain *chain, uint64_t offset,
                      uint64_t position, size_t size) {
    struct machine *machine = drive->device.machine;
    uint8_t bytes[PAGE_BYTES];
    if (drive->is_data)
        return virtio_chain_write(machine, chain, offset,
                                  memcpy(bytes, disk_read(machine, position), size), size);
    const uint8_t *page =
        tree_page(machine->host->store, machine->image->disk, position / PAGE_BYTES);
    return virtio_chain_write(machine, chain, offset, page + position % PAGE_BYTES, size);
}

static bool write_part(const struct drive *drive, const struct virtio_chain *chain, uint64_t offset,
                       uint64_t position, size_t size) {
    struct machine *machine = drive->device.machine;
    uint8_t bytes[PAGE_BYTES];
    if (!virtio_chain_read(machine, chain, sizeof(struct virtio_blk_outhdr) + offset, bytes, size))
        return false;
    disk_write(machine, position, bytes, size);
    return true;
}

static bool move_sectors(const struct drive *drive, const struct virtio_chain *chain, mover *move,
                         uint64_t first, uint64_t size) {
    uint64_t sectors = drive->block->sectors;
    if (size % SECTOR_BYTES || size > UINT32_MAX || first > sectors ||
        size / SECTOR_BYTES > sectors - first)
        return false;
    for (uint64_t done = 0, part; done < size; done += part) {
        uint64_t position = first * SECTOR_BYTES + done;
        part = min64(size - done, page_remainder(position));
        if (!move(drive, chain, done, position, part))
            return false;
    }
    return true;
}

static uint8_t perform(const struct drive *drive, const struct virtio_chain *chain) {
    struct machine *machine = drive->device.machine;
    struct virtio_blk_outhdr header;
    if (!virtio_chain_read(machine, chain, 0, &header, sizeof header))
        return VIRTIO_BLK_S_IOERR;
    bool is_read = header.type == VIRTIO_BLK_T_IN, is_write = header.type == VIRTIO_BLK_T_OUT;
    if (!is_read && !is_write && !(header.type == VIRTIO_BLK_T_FLUSH && drive->is_data))
        return VIRTIO_BLK_S_UNSUPP;
    bool is_done = drive->is_data ? !disk_fails(machine, !is_read) : is_read;
    if (is_done && is_read)
        is_done = move_sectors(drive, chain, read_part, header.sector, chain->writable_bytes - 1);
    else if (is_done && is_write)
        is_done = move_sectors(drive, chain, write_part, header.sector,
                               chain->readable_bytes - sizeof header);
    else if (is_done)
        disk_flush(machine);
    return is_done ? VIRTIO_BLK_S_OK : VIRTIO_BLK_S_IOERR;
}

// The last writable byte is for the status, and those before it for the data.
static bool serve(const struct drive *drive, const struct virtio_chain *chain) {
    if (chain->writable_bytes == 0 || chain->writable_bytes > UINT32_MAX)
        return false;
    uint64_t data_bytes = chain->writable_bytes - 1;
    uint8_t status = perform(drive, chain);
    if (!virtio_chain_write(drive->device.machine, chain, data_bytes, &status, sizeof status))
        return false;
    virtio_return(&drive->device, chain,
                  status == VIRTIO_BLK_S_OK || !data_bytes ? data_bytes + 1 : 0);
    return true;
}

static void complete_requests(struct drive drive) {
    struct virtio_chain chain;
    drive.block->deadline_ns = NEVER_NS;
    // The loop is bounded, because a read into the queue's own memory could add requests for ever.
    for (size_t i = 0; i < VIRTIO_QUEUE_CAPACITY && virtio_take(&drive.device, &chain); i++)
        if (!serve(&drive, &chain))
            virtio_break(&drive.device);
}

void virtio_block_settle(struct machine *machine) {
    if (machine->state.clock.now_ns >= machine_pc(machine)->block.deadline_ns)
        complete_requests(drive_of(machine, false));
    if (machine->state.clock.now_ns >= machine_pc(machine)->data_block.deadline_ns)
        complete_requests(drive_of(machine, true));
}
