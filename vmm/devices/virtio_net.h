// The network card is a virtio device (Virtio 1.2, section 5.1). A frame that the guest sends
// becomes an event at once, and a frame that it receives is a journal entry. The card offloads no
// checksums, so the guest's own checks find a damaged frame.
#pragma once

#include "vmm/devices/virtio.h"

#define VIRTIO_NET_ADDRESS UINT64_C(0xd0002000)
enum { VIRTIO_NET_LINE = 18 };

device_read virtio_net_read;
device_write virtio_net_write;

// As on real cards, the frame is lost if the driver has no buffer for it.
void virtio_net_receive(struct machine *machine, const void *frame, size_t size);
