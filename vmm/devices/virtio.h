// Virtio over MMIO with split queues (Virtio 1.2, sections 2.7 and 4.2). A driver that breaks
// the rules finds the device in need of a reset, and can do no other harm.
#pragma once

#include "vmm/devices/device.h"

enum { VIRTIO_BYTES = 0x200, VIRTIO_QUEUE_CAPACITY = 256, VIRTIO_QUEUES = 2 };

struct virtio_queue {
    uint64_t size, is_ready;
    uint64_t descriptors, available, used; // physical addresses
    uint64_t taken, returned;              // chains so far, modulo 2^16
};

struct virtio {
    uint64_t status, interrupt_status, generation;
    uint64_t device_features_word, driver_features_word, driver_features, selected_queue;
    struct virtio_queue queues[VIRTIO_QUEUES];
};

extern const struct field virtio_fields[];

// What is fixed about a device.
struct virtio_model {
    uint32_t id, line, queues;
    uint64_t features;
};

// One device of one machine, for the length of a call.
struct virtio_device {
    struct machine *machine;
    struct virtio *state;
    const struct virtio_model *model;
    unsigned queue; // that requests are taken from
};

// A request: the buffers that the device may read, and then those that it may write.
struct virtio_chain {
    uint16_t head;
    size_t count;
    uint64_t readable_bytes, writable_bytes;
    struct {
        uint64_t address, size;
    } buffers[VIRTIO_QUEUE_CAPACITY];
};

// The registers below the device's own configuration.
uint32_t virtio_read(const struct virtio_device *device, uint64_t offset);
void virtio_write(const struct virtio_device *device, uint64_t offset, uint32_t value);

// False if there is no request, or the queue is broken.
bool virtio_take(const struct virtio_device *device, struct virtio_chain *chain);
void virtio_return(const struct virtio_device *device, const struct virtio_chain *chain,
                   uint32_t written_bytes);

// Offsets are into all the readable buffers end to end, or all the writable ones.
bool virtio_chain_read(struct machine *machine, const struct virtio_chain *chain, uint64_t offset,
                       void *bytes, size_t size);
bool virtio_chain_write(struct machine *machine, const struct virtio_chain *chain, uint64_t offset,
                        const void *bytes, size_t size);

void virtio_announce_configuration(const struct virtio_device *device);
void virtio_break(const struct virtio_device *device);
