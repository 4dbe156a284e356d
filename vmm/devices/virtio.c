#include "vmm/devices/virtio.h"

#include "vmm/devices/io_apic.h"
#include "vmm/machine/access.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>

enum { MAGIC = 0x74726976 /* "virt" */, VERSION = 2, VENDOR = 0x616a6544 /* "Deja" */ };

// Both rings begin with 16 bits of flags and a 16-bit index.
enum { RING_INDEX = 2, RING_ENTRIES = 4 };

// A driver can write any size and addresses, so those are checked where they are used.
#define QUEUE(member) FIELD(struct virtio_queue, member)
static const struct field queue_fields[] = {
    QUEUE(size),
    FIELD_FLAG(struct virtio_queue, is_ready),
    QUEUE(descriptors),
    QUEUE(available),
    QUEUE(used),
    FIELD_BELOW(struct virtio_queue, taken, 1 << 16),
    FIELD_BELOW(struct virtio_queue, returned, 1 << 16),
    {0},
};

#define OWN(member) FIELD(struct virtio, member)
const struct field virtio_fields[] = {
    OWN(status),
    OWN(interrupt_status),
    OWN(generation),
    OWN(device_features_word),
    OWN(driver_features_word),
    OWN(driver_features),
    OWN(selected_queue),
    {.name = "queue", FIELD_PLACE(struct virtio, queues[0]), .members = queue_fields},
    {.name = "second_queue", FIELD_PLACE(struct virtio, queues[1]), .members = queue_fields},
    {0},
};

static void set_interrupts(const struct virtio_device *device, uint32_t causes) {
    device->state->interrupt_status = causes;
    io_apic_set_line(device->machine, device->model->line, causes != 0);
}

static void interrupt(const struct virtio_device *device, uint32_t cause) {
    if (device->state->status & VIRTIO_CONFIG_S_DRIVER_OK)
        set_interrupts(device, device->state->interrupt_status | cause);
}

void virtio_announce_configuration(const struct virtio_device *device) {
    device->state->generation++;
    interrupt(device, VIRTIO_MMIO_INT_CONFIG);
}

void virtio_break(const struct virtio_device *device) {
    device->state->status |= VIRTIO_CONFIG_S_NEEDS_RESET;
    interrupt(device, VIRTIO_MMIO_INT_CONFIG);
}

static uint64_t offered_features(const struct virtio_device *device) {
    return device->model->features | UINT64_C(1) << VIRTIO_F_VERSION_1;
}

static uint32_t word_of(uint64_t value, uint64_t word) {
    return word < 2 ? value >> word * 32 : 0;
}

static void set_word(uint64_t *value, uint64_t word, uint32_t bits) {
    if (word < 2)
        *value ^= (uint64_t)(word_of(*value, word) ^ bits) << word * 32;
}

uint32_t virtio_read(const struct virtio_device *device, uint64_t offset) {
    const struct virtio *state = device->state;
    bool has_queue = state->selected_queue < device->model->queues;
    switch (offset) {
    case VIRTIO_MMIO_MAGIC_VALUE:
        return MAGIC;
    case VIRTIO_MMIO_VERSION:
        return VERSION;
    case VIRTIO_MMIO_DEVICE_ID:
        return device->model->id;
    case VIRTIO_MMIO_VENDOR_ID:
        return VENDOR;
    case VIRTIO_MMIO_DEVICE_FEATURES:
        return word_of(offered_features(device), state->device_features_word);
    case VIRTIO_MMIO_QUEUE_NUM_MAX:
        return has_queue ? VIRTIO_QUEUE_CAPACITY : 0;
    case VIRTIO_MMIO_QUEUE_READY:
        return has_queue && state->queues[state->selected_queue].is_ready;
    case VIRTIO_MMIO_INTERRUPT_STATUS:
        return state->interrupt_status;
    case VIRTIO_MMIO_STATUS:
        return state->status;
    case VIRTIO_MMIO_CONFIG_GENERATION:
        return state->generation;
    default:
        return 0;
    }
}

static void set_status(const struct virtio_device *device, uint8_t status) {
    struct virtio *state = device->state;
    if (status == 0) {
        *state = (struct virtio){0};
        set_interrupts(device, 0);
        return;
    }
    if (state->driver_features & ~offered_features(device))
        status &= ~VIRTIO_CONFIG_S_FEATURES_OK;
    state->status = status | (state->status & VIRTIO_CONFIG_S_NEEDS_RESET);
}

static void write_queue(struct virtio_queue *queue, uint64_t offset, uint32_t value) {
    if (offset == VIRTIO_MMIO_QUEUE_NUM)
        queue->size = value;
    else if (offset == VIRTIO_MMIO_QUEUE_READY)
        queue->is_ready = value & 1;
    else if (offset == VIRTIO_MMIO_QUEUE_DESC_LOW || offset == VIRTIO_MMIO_QUEUE_DESC_HIGH)
        set_word(&queue->descriptors, offset == VIRTIO_MMIO_QUEUE_DESC_HIGH, value);
    else if (offset == VIRTIO_MMIO_QUEUE_AVAIL_LOW || offset == VIRTIO_MMIO_QUEUE_AVAIL_HIGH)
        set_word(&queue->available, offset == VIRTIO_MMIO_QUEUE_AVAIL_HIGH, value);
    else if (offset == VIRTIO_MMIO_QUEUE_USED_LOW || offset == VIRTIO_MMIO_QUEUE_USED_HIGH)
        set_word(&queue->used, offset == VIRTIO_MMIO_QUEUE_USED_HIGH, value);
}

void virtio_write(const struct virtio_device *device, uint64_t offset, uint32_t value) {
    struct virtio *state = device->state;
    if (offset == VIRTIO_MMIO_DEVICE_FEATURES_SEL)
        state->device_features_word = value;
    else if (offset == VIRTIO_MMIO_DRIVER_FEATURES_SEL)
        state->driver_features_word = value;
    else if (offset == VIRTIO_MMIO_DRIVER_FEATURES)
        set_word(&state->driver_features, state->driver_features_word, value);
    else if (offset == VIRTIO_MMIO_QUEUE_SEL)
        state->selected_queue = value;
    else if (offset == VIRTIO_MMIO_INTERRUPT_ACK)
        set_interrupts(device, state->interrupt_status & ~value);
    else if (offset == VIRTIO_MMIO_STATUS)
        set_status(device, value);
    else if (state->selected_queue < device->model->queues)
        write_queue(&state->queues[state->selected_queue], offset, value);
}

static bool add_buffer(struct virtio_chain *chain, const struct vring_desc *descriptor) {
    bool is_writable = descriptor->flags & VRING_DESC_F_WRITE;
    if (descriptor->flags & VRING_DESC_F_INDIRECT || (!is_writable && chain->writable_bytes) ||
        descriptor->addr > UINT64_MAX - descriptor->len)
        return false;
    chain->buffers[chain->count].address = descriptor->addr;
    chain->buffers[chain->count++].size = descriptor->len;
    *(is_writable ? &chain->writable_bytes : &chain->readable_bytes) += descriptor->len;
    return true;
}

// A chain that is longer than the queue has a loop.
static bool follow_chain(struct machine *machine, const struct virtio_queue *queue,
                         struct virtio_chain *chain) {
    chain->count = chain->readable_bytes = chain->writable_bytes = 0;
    struct vring_desc descriptor = {.flags = VRING_DESC_F_NEXT, .next = chain->head};
    while (descriptor.flags & VRING_DESC_F_NEXT) {
        uint64_t address = queue->descriptors + descriptor.next * sizeof descriptor;
        if (descriptor.next >= queue->size || chain->count == queue->size ||
            !physical_read(machine, address, &descriptor, sizeof descriptor) ||
            !add_buffer(chain, &descriptor))
            return false;
    }
    return true;
}

static bool count_waiting(struct machine *machine, const struct virtio_queue *queue,
                          uint16_t *waiting) {
    uint16_t offered;
    if (queue->size == 0 || queue->size > VIRTIO_QUEUE_CAPACITY ||
        !physical_read(machine, queue->available + RING_INDEX, &offered, sizeof offered))
        return false;
    *waiting = offered - queue->taken;
    return *waiting <= queue->size;
}

static bool take_next(struct machine *machine, struct virtio_queue *queue,
                      struct virtio_chain *chain) {
    uint64_t entry = RING_ENTRIES + queue->taken % queue->size * sizeof chain->head;
    queue->taken = (uint16_t)(queue->taken + 1);
    return physical_read(machine, queue->available + entry, &chain->head, sizeof chain->head) &&
           follow_chain(machine, queue, chain);
}

static bool is_running(const struct virtio *state) {
    return state->status & VIRTIO_CONFIG_S_DRIVER_OK &&
           !(state->status & VIRTIO_CONFIG_S_NEEDS_RESET);
}

bool virtio_take(const struct virtio_device *device, struct virtio_chain *chain) {
    struct virtio_queue *queue = &device->state->queues[device->queue];
    uint16_t waiting;
    if (!queue->is_ready || !is_running(device->state))
        return false;
    if (count_waiting(device->machine, queue, &waiting) &&
        (!waiting || take_next(device->machine, queue, chain)))
        return waiting;
    virtio_break(device);
    return false;
}

void virtio_return(const struct virtio_device *device, const struct virtio_chain *chain,
                   uint32_t written_bytes) {
    struct virtio_queue *queue = &device->state->queues[device->queue];
    struct vring_used_elem used = {.id = chain->head, .len = written_bytes};
    uint64_t entry = RING_ENTRIES + queue->returned % queue->size * sizeof used;
    uint16_t returned = queue->returned + 1;
    queue->returned = returned;
    if (physical_write(device->machine, queue->used + entry, &used, sizeof used) &&
        physical_write(device->machine, queue->used + RING_INDEX, &returned, sizeof returned))
        interrupt(device, VIRTIO_MMIO_INT_VRING);
    else
        virtio_break(device);
}

// Finds the byte at `offset` of the whole chain, and returns how many of `size` lie with it.
static size_t locate(const struct virtio_chain *chain, uint64_t offset, size_t size,
                     uint64_t *address) {
    for (size_t i = 0; i < chain->count; offset -= chain->buffers[i++].size)
        if (offset < chain->buffers[i].size) {
            *address = chain->buffers[i].address + offset;
            return min64(size, chain->buffers[i].size - offset);
        }
    return 0;
}

bool virtio_chain_read(struct machine *machine, const struct virtio_chain *chain, uint64_t offset,
                       void *bytes, size_t size) {
    if (offset + size > chain->readable_bytes)
        return false;
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t address;
        part = locate(chain, offset + done, size - done, &address);
        if (!part || !physical_read(machine, address, (uint8_t *)bytes + done, part))
            return false;
    }
    return true;
}

bool virtio_chain_write(struct machine *machine, const struct virtio_chain *chain, uint64_t offset,
                        const void *bytes, size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t address;
        part = locate(chain, chain->readable_bytes + offset + done, size - done, &address);
        if (!part || !physical_write(machine, address, (const uint8_t *)bytes + done, part))
            return false;
    }
    return true;
}
