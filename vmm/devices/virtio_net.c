#include "vmm/devices/virtio_net.h"

#include "vmm/devices/pc.h"
#include "vmm/machine/events.h"

#include <linux/virtio_mmio.h>
#include <linux/virtio_net.h>

enum { RECEIVE_QUEUE, TRANSMIT_QUEUE, QUEUES };

static const struct virtio_model model = {
    .id = VIRTIO_ID_NET, .line = VIRTIO_NET_LINE, .queues = QUEUES};

static struct virtio_device device_of(struct machine *machine, unsigned queue) {
    return (struct virtio_device){machine, &machine_pc(machine)->net, &model, queue};
}

uint64_t virtio_net_read(struct machine *machine, uint64_t offset, unsigned size) {
    struct virtio_device device = device_of(machine, RECEIVE_QUEUE);
    return size == 4 ? virtio_read(&device, offset) : 0;
}

static void transmit(const struct virtio_device *device) {
    const size_t header_bytes = sizeof(struct virtio_net_hdr_v1);
    struct virtio_chain chain;
    uint8_t frame[MAX_FRAME_BYTES];
    for (size_t i = 0; i < VIRTIO_QUEUE_CAPACITY && virtio_take(device, &chain); i++) {
        uint64_t size = chain.readable_bytes - header_bytes;
        if (size >= ETH_HLEN && size <= sizeof frame &&
            virtio_chain_read(device->machine, &chain, header_bytes, frame, size))
            event_emit(device->machine, EVENT_FRAME, 0, frame, size);
        virtio_return(device, &chain, 0);
    }
}

void virtio_net_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    struct virtio_device device = device_of(machine, TRANSMIT_QUEUE);
    if (size == 4 && offset != VIRTIO_MMIO_QUEUE_NOTIFY)
        virtio_write(&device, offset, value);
    else if (size == 4 && value == TRANSMIT_QUEUE)
        transmit(&device);
}

void virtio_net_receive(struct machine *machine, const void *frame, size_t size) {
    const struct virtio_net_hdr_v1 header = {.num_buffers = 1};
    struct virtio_device device = device_of(machine, RECEIVE_QUEUE);
    struct virtio_chain chain;
    if (!virtio_take(&device, &chain))
        return;
    bool fits = chain.writable_bytes >= sizeof header + size &&
                virtio_chain_write(machine, &chain, 0, &header, sizeof header) &&
                virtio_chain_write(machine, &chain, sizeof header, frame, size);
    virtio_return(&device, &chain, fits ? sizeof header + size : 0);
}
