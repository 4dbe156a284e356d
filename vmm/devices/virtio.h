// Virtio is the standard interface for virtual devices: the guest's driver puts requests in queues
// in its own memory, and the device takes them out and returns them. This file has what the disks
// and the network card share, which is the memory-mapped registers and the split queues (Virtio
// 1.2, sections 2.7 and 4.2).
//
// If a driver breaks the rules, the device says that it needs a reset. The driver can do no other
// harm.
#pragma once

#include "vmm/devices/device.h"

enum { VIRTIO_BYTES = 0x200, VIRTIO_QUEUE_CAPACITY = 256, VIRTIO_QUEUES = 2 };

struct virtio_queue {
    uint64_t size, is_ready;
    uint64_t descriptors, available, used; // physical addresses
    uint64_t taken, returned;              // Counts of requests, modulo 2^16.
};

struct virtio {
    uint64_t status, interrupt_status, generation;
    uint64_t device_features_word, driver_features_word, driver_features, selected_queue;
    struct virtio_queue queues[VIRTIO_QUEUES];
};

extern const struct field virtio_fields[];

// The constants of one type of device.
struct virtio_model {
    uint32_t id, line, queues;
    uint64_t features;
};

// Identifies one device of one machine. It is built for a call, and is not stored.
struct virtio_device {
    struct machine *machine;
    struct virtio *state;
    const struct virtio_model *model;
    unsigned queue; // The queue that requests are taken from.
};

// A chain is one request. It lists the buffers that the device may read, and then those that it may
// write.
struct virtio_chain {
    uint16_t head;
    size_t count;
    uint64_t readable_bytes, writable_bytes;
    struct {
        uint64_t address, size;
    } buffers[VIRTIO_QUEUE_CAPACITY];
};

// These handle the common registers, which lie below the device's own configuration.
uint32_t virtio_read(const struct virtio_device *device, uint64_t offset);
void virtio_write(const struct virtio_device *device, uint64_t offset, uint32_t value);

// Takes the next request. Returns false if there is none, or if the queue is broken.
bool virtio_take(const struct virtio_device *device, struct virtio_chain *chain);
void virtio_return(const struct virtio_device *device, const struct virtio_chain *chain,
                   uint32_t written_bytes);

// An offset counts through all the readable buffers as if they were one, or through all the
// writable ones.
bool virtio_chain_read(struct machine *machine, const struct virtio_chain *chain, uint64_t offset,
                       void *bytes, size_t size);
bool virtio_chain_write(struct machine *machine, const struct virtio_chain *chain, uint64_t offset,
                        const void *bytes, size_t size);

void virtio_announce_configuration(const struct virtio_device *device);
void virtio_break(const struct virtio_device *device);
