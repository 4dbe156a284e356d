// The read-only disk (Virtio 1.2, section 5.2), served from the image's tree.
//
// It has no sectors until the hypercall that ends the boot sets `pc.disk_bytes`. A driver that
// binds after that sees the capacity at once. One that was bound before, as part of the cached
// boot, gets a configuration interrupt, which Linux handles in a worker: init must then wait until
// BLKGETSIZE64 on /dev/vda is not 0.
#pragma once

#include "vmm/devices/virtio.h"

#define VIRTIO_BLOCK_ADDRESS UINT64_C(0xd0000000)
enum { VIRTIO_BLOCK_LINE = 16 };

struct virtio_block {
    struct virtio virtio;
    uint64_t sectors;
    uint64_t deadline_ns; // when the waiting requests complete, or NEVER_NS
};

extern const struct field virtio_block_fields[];

void virtio_block_reset(struct virtio_block *block);
device_read virtio_block_read;
device_write virtio_block_write;

void virtio_block_resize(struct machine *machine, uint64_t disk_bytes);
void virtio_block_settle(struct machine *machine);
