// A 16550 UART that sends to the console in no time, and never receives.
#pragma once

#include "vmm/devices/device.h"

enum { SERIAL_PORT = 0x3f8, SERIAL_PORTS = 8, SERIAL_LINE = 4 };

struct serial {
    uint8_t divisor[2], interrupt_enable, line_control, modem_control, scratch;
    uint8_t has_fifo;
    uint8_t has_emptied; // and the guest has not yet been told
};

extern const struct field serial_fields[];

device_read serial_read;
device_write serial_write;
