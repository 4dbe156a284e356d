// The I/O APIC (Intel 82093AA) turns a signal on a device's interrupt line into an interrupt vector
// for the local APIC.
#pragma once

#include "vmm/devices/device.h"

#define IO_APIC_ADDRESS UINT64_C(0xfec00000)
enum { IO_APIC_BYTES = 0x1000, IO_APIC_LINES = 24 };

struct io_apic {
    uint64_t selected, id;
    uint64_t lines; // a bit for each that is asserted
    uint64_t routes[IO_APIC_LINES];
};

extern const struct field io_apic_fields[];

void io_apic_reset(struct io_apic *io_apic);
device_read io_apic_read;
device_write io_apic_write;

void io_apic_set_line(struct machine *machine, unsigned line, bool is_asserted);

// Called when the CPU has finished handling a level-triggered vector.
void io_apic_end_interrupt(struct machine *machine, unsigned vector);
