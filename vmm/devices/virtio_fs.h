// The file system device (Virtio 1.2, section 5.11) gives Linux the files of machine/files.h. Its
// requests are those of FUSE, which <linux/fuse.h> defines. It is read-only: what the guest writes
// goes to an overlay in the guest's own memory.
// Only a machine with PART_HOST_FILES has it.
#pragma once

#include "vmm/devices/virtio.h"

#define VIRTIO_FS_ADDRESS UINT64_C(0xd0003000)
enum { VIRTIO_FS_LINE = 19 };

struct virtio_fs {
    struct virtio virtio;
    uint64_t deadline_ns; // When the waiting requests are served, or NEVER_NS.
};

extern const struct field virtio_fs_fields[];

device_read virtio_fs_read;
device_write virtio_fs_write;

// Returns the deadline, which is NEVER_NS on a machine that lacks the device.
uint64_t virtio_fs_next_event_ns(const struct machine *machine);

// Serves the requests that are waiting, if they are due.
void virtio_fs_settle(struct machine *machine);
