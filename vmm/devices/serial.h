// A serial port is a 16550 UART. This one sends instantly, and the only byte that it ever receives
// is zero. A machine has two: the kernel's console, and the port that tells init of new messages in
// the mailbox.
#pragma once

#include "vmm/devices/device.h"

enum { SERIAL_PORT = 0x3f8, SERIAL_PORTS = 8, SERIAL_LINE = 4 };

struct serial {
    uint8_t divisor[2], interrupt_enable, line_control, modem_control, scratch;
    uint8_t has_fifo;
    uint8_t has_emptied;  // The transmitter has emptied, and the guest has not yet been told.
    uint8_t has_received; // A byte has arrived that the guest has not yet read.
    uint8_t has_rung;     // The ring indicator has pulsed, and the guest has not yet been told.
    uint8_t reserved[6];
};

extern const struct field serial_fields[];

// Identifies one UART of one machine. It is built for a call, and is not stored.
struct serial_port {
    struct machine *machine;
    struct serial *state;
    unsigned line;
    void (*send)(struct machine *machine, uint8_t byte); // or NULL
};

uint64_t serial_port_read(struct serial_port port, uint64_t offset, unsigned size);
void serial_port_write(struct serial_port port, uint64_t offset, unsigned size, uint64_t value);
void serial_port_receive(struct serial_port port);
void serial_port_ring(struct serial_port port);

// These are the callbacks of the console's port.
device_read serial_read;
device_write serial_write;
