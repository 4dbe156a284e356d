// The writable data disk is a virtio block device (Virtio 1.2, section 5.2), whose storage is in
// disk.h. Before it comes another, which is read-only. On a machine without PART_HOST_FILES that
// holds the image's files. On any other it is empty, and only keeps the data disk's name /dev/vdb.
//
// A disk has a size of zero during the boot, so that the boot is the same for every image. Init
// binds its driver afterwards, and the driver then reads the real size.
#pragma once

#include "vmm/devices/virtio.h"

#define VIRTIO_BLOCK_ADDRESS UINT64_C(0xd0000000)
#define VIRTIO_DATA_ADDRESS UINT64_C(0xd0001000)
enum { VIRTIO_BLOCK_LINE = 16, VIRTIO_DATA_LINE = 17 };

struct virtio_block {
    struct virtio virtio;
    uint64_t sectors;
    uint64_t extra_latency_ns;
    uint64_t deadline_ns; // when the waiting requests complete, or NEVER_NS
};

extern const struct field virtio_block_fields[];

void virtio_block_reset(struct virtio_block *block);
device_read virtio_block_read, virtio_data_read;
device_write virtio_block_write, virtio_data_write;

// Sets the size of the read-only disk.
void virtio_block_resize(struct machine *machine, uint64_t disk_bytes);

// Completes the requests that are due, on both disks.
void virtio_block_settle(struct machine *machine);
