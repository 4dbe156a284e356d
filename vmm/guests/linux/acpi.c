// Section numbers are those of ACPI 6.5.
#include "vmm/guests/linux/acpi.h"

#include "vmm/base/allocate.h"
#include "vmm/devices/pc.h"
#include "vmm/devices/power.h"

#include <assert.h>

#define MAKER "DEJAVM"

enum { ROOT_POINTER_BYTES = 36 };

static void put(struct buffer *out, uint64_t value, size_t size) {
    buffer_append(out, &value, size);
}

static void put_text(struct buffer *out, const char *text) {
    buffer_append(out, text, strlen(text));
}

static void pad_to(struct buffer *out, size_t size) {
    while (out->size < size)
        put(out, 0, 1);
}

// The byte that makes these add up to zero.
static uint8_t checksum(const uint8_t *bytes, size_t size) {
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum -= bytes[i];
    return sum;
}

// 5.2.6. Returns where the table starts.
static size_t begin_table(struct buffer *out, const char *signature, uint8_t revision) {
    pad_to(out, (out->size + 15) / 16 * 16);
    size_t start = out->size;
    put_text(out, signature);
    put(out, 0, 4); // length
    put(out, revision, 1);
    put(out, 0, 1); // checksum
    put_text(out, MAKER MAKER "PC");
    put(out, 1, 4);
    put_text(out, "DEJA");
    put(out, 1, 4);
    return start;
}

// Returns the table's address.
static uint64_t end_table(struct buffer *out, size_t start) {
    uint32_t length = out->size - start;
    memcpy(out->bytes + start + 4, &length, sizeof length);
    out->bytes[start + 9] = checksum(out->bytes + start, length);
    return ACPI_ADDRESS + start;
}

// 20.2: the little of AML that names a device.
enum {
    AML_NAME = 0x08,
    AML_BYTE = 0x0a,
    AML_STRING = 0x0d,
    AML_SCOPE = 0x10,
    AML_BUFFER = 0x11,
    AML_PACKAGE = 0x12,
    AML_EXTENDED = 0x5b,
    AML_DEVICE = 0x82,
};

// A length may take more bytes than it needs. Ours all take two, and so can be filled in later.
static size_t begin_object(struct buffer *out, uint8_t opcode) {
    put(out, opcode, 1);
    put(out, 0, 2);
    return out->size - 2;
}

static void end_object(struct buffer *out, size_t start) {
    size_t length = out->size - start;
    assert(length < 1 << 12);
    out->bytes[start] = 0x40 | (length & 0xf);
    out->bytes[start + 1] = length >> 4;
}

static void put_name(struct buffer *out, const char *name) {
    put(out, AML_NAME, 1);
    put_text(out, name);
}

static void put_byte_constant(struct buffer *out, uint8_t value) {
    put(out, AML_BYTE, 1);
    put(out, value, 1);
}

// A size or a line of 0 means that the device has none.
static const struct description {
    const char *name, *hardware_id;
    uint32_t port, ports, address, bytes, line;
    bool is_edge_triggered;
} descriptions[] = {
    {"COM1", "PNP0501", .port = SERIAL_PORT, .ports = SERIAL_PORTS, .line = SERIAL_LINE,
     .is_edge_triggered = true},
    {"COM2", "PNP0501", .port = MAILBOX_BELL_PORT, .ports = SERIAL_PORTS, .line = MAILBOX_BELL_LINE,
     .is_edge_triggered = true},
    {"RTC0", "PNP0B00", .port = RTC_PORT, .ports = RTC_PORTS},
    {"DISK", "LNRO0005", .address = VIRTIO_BLOCK_ADDRESS, .bytes = VIRTIO_BYTES,
     .line = VIRTIO_BLOCK_LINE},
    {"DATA", "LNRO0005", .address = VIRTIO_DATA_ADDRESS, .bytes = VIRTIO_BYTES,
     .line = VIRTIO_DATA_LINE},
    {"CARD", "LNRO0005", .address = VIRTIO_NET_ADDRESS, .bytes = VIRTIO_BYTES,
     .line = VIRTIO_NET_LINE},
    {"FILE", "LNRO0005", .address = VIRTIO_FS_ADDRESS, .bytes = VIRTIO_BYTES,
     .line = VIRTIO_FS_LINE},
};

// 6.4.2.5
static void put_ports(struct buffer *out, const struct description *device) {
    put(out, 0x47, 1);
    put(out, 1, 1);            // decodes 16 bits
    put(out, device->port, 2); // the lowest and the highest place
    put(out, device->port, 2);
    put(out, 1, 1); // alignment
    put(out, device->ports, 1);
}

// 6.4.3.4
static void put_memory(struct buffer *out, const struct description *device) {
    put(out, 0x86, 1);
    put(out, 9, 2); // bytes that follow
    put(out, 1, 1); // writable
    put(out, device->address, 4);
    put(out, device->bytes, 4);
}

// 6.4.3.6
static void put_interrupt(struct buffer *out, const struct description *device) {
    enum { CONSUMER = 1 << 0, EDGE_TRIGGERED = 1 << 1 };
    put(out, 0x89, 1);
    put(out, 6, 2); // bytes that follow
    put(out, CONSUMER | (device->is_edge_triggered ? EDGE_TRIGGERED : 0), 1);
    put(out, 1, 1); // lines
    put(out, device->line, 4);
}

static void put_resources(struct buffer *out, const struct description *device) {
    enum { END_TAG = 0x79 };
    size_t object = begin_object(out, AML_BUFFER);
    put_byte_constant(out, 0); // a buffer is at least as long as its contents
    if (device->ports)
        put_ports(out, device);
    if (device->bytes)
        put_memory(out, device);
    if (device->line)
        put_interrupt(out, device);
    put(out, END_TAG, 2);
    end_object(out, object);
}

static void put_device(struct buffer *out, const struct description *device) {
    put(out, AML_EXTENDED, 1);
    size_t object = begin_object(out, AML_DEVICE);
    put_text(out, device->name);
    put_name(out, "_HID");
    put(out, AML_STRING, 1);
    buffer_append(out, device->hardware_id, strlen(device->hardware_id) + 1);
    put_name(out, "_CRS");
    put_resources(out, device);
    end_object(out, object);
}

// 7.4.2
static void put_power_off_state(struct buffer *out) {
    put_name(out, "_S5_");
    size_t object = begin_object(out, AML_PACKAGE);
    put(out, 1, 1); // elements
    put_byte_constant(out, POWER_OFF_SLEEP_TYPE);
    end_object(out, object);
}

// 5.2.11.1
static uint64_t put_device_table(struct buffer *out) {
    size_t table = begin_table(out, "DSDT", 2), scope = begin_object(out, AML_SCOPE);
    put_text(out, "\\_SB_");
    for (size_t i = 0; i < COUNT_OF(descriptions); i++)
        put_device(out, &descriptions[i]);
    end_object(out, scope);
    put_power_off_state(out);
    return end_table(out, table);
}

// 5.2.3.2
static void put_power_register(struct buffer *out, unsigned port) {
    put(out, 1, 1); // a port
    put(out, 8, 2); // of 8 bits, from bit 0
    put(out, 1, 1); // used a byte at a time
    put(out, port, 8);
}

// 5.2.9. Nearly all of it is zero on a hardware-reduced machine.
static uint64_t put_fixed_table(struct buffer *out, uint64_t device_table) {
    enum { AT_CENTURY = 108, AT_DEVICE_TABLE = 140, AT_SLEEP_CONTROL = 244, TABLE_BYTES = 276 };
    enum { NO_VGA = 1 << 2, NO_MSI = 1 << 3 };
    enum { NO_BUTTONS = 3 << 4, HAS_RESET = 1 << 10, HARDWARE_REDUCED = 1 << 20 };
    size_t table = begin_table(out, "FACP", 6);
    pad_to(out, table + AT_CENTURY);
    put(out, RTC_CENTURY, 1);
    put(out, NO_VGA | NO_MSI, 3);
    put(out, NO_BUTTONS | HAS_RESET | HARDWARE_REDUCED, 4);
    put_power_register(out, RESET_PORT);
    put(out, RESET_VALUE, 1);
    pad_to(out, table + AT_DEVICE_TABLE);
    put(out, device_table, 8);
    pad_to(out, table + AT_SLEEP_CONTROL);
    put_power_register(out, SLEEP_CONTROL_PORT);
    put_power_register(out, SLEEP_STATUS_PORT);
    pad_to(out, table + TABLE_BYTES);
    return end_table(out, table);
}

// 5.2.12. Each entry begins with its type and its length.
static uint64_t put_interrupt_table(struct buffer *out) {
    enum { LOCAL_APIC_ENTRY = 0 | 8 << 8, IO_APIC_ENTRY = 1 | 12 << 8, ENABLED = 1 };
    size_t table = begin_table(out, "APIC", 5);
    put(out, APIC_ADDRESS, 4);
    put(out, 0, 4); // no 8259
    put(out, LOCAL_APIC_ENTRY, 2);
    put(out, 0, 2); // the ids of the processor and its APIC
    put(out, ENABLED, 4);
    put(out, IO_APIC_ENTRY, 2);
    put(out, 0, 2); // its id
    put(out, IO_APIC_ADDRESS, 4);
    put(out, 0, 4); // its first line
    return end_table(out, table);
}

// 5.2.5.3
static void fill_root_pointer(uint8_t *pointer, uint64_t root_table) {
    enum {
        AT_CHECKSUM = 8,
        AT_MAKER = 9,
        AT_REVISION = 15,
        AT_LENGTH = 20,
        AT_ROOT_TABLE = 24,
        AT_EXTENDED_CHECKSUM = 32
    };
    memcpy(pointer, "RSD PTR ", AT_CHECKSUM);
    memcpy(pointer + AT_MAKER, MAKER, AT_REVISION - AT_MAKER);
    pointer[AT_REVISION] = 2;
    pointer[AT_CHECKSUM] = checksum(pointer, AT_LENGTH);
    pointer[AT_LENGTH] = ROOT_POINTER_BYTES;
    memcpy(pointer + AT_ROOT_TABLE, &root_table, sizeof root_table);
    pointer[AT_EXTENDED_CHECKSUM] = checksum(pointer, ROOT_POINTER_BYTES);
}

void acpi_build(struct buffer *tables) {
    pad_to(tables, ROOT_POINTER_BYTES);
    uint64_t fixed_table = put_fixed_table(tables, put_device_table(tables));
    uint64_t interrupt_table = put_interrupt_table(tables);
    size_t root = begin_table(tables, "XSDT", 1);
    put(tables, fixed_table, 8);
    put(tables, interrupt_table, 8);
    uint64_t root_table = end_table(tables, root);
    fill_root_pointer(tables->bytes, root_table);
}
