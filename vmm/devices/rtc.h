// The real-time clock is the PC's CMOS clock (Motorola MC146818). It shows the machine's wall clock
// in UTC. It cannot be set, and has no interrupt.
#pragma once

#include "vmm/devices/device.h"

enum { RTC_PORT = 0x70, RTC_PORTS = 2, RTC_CENTURY = 0x32, RTC_MEMORY_BYTES = 128 };

struct rtc {
    uint64_t selected;
    uint8_t memory[RTC_MEMORY_BYTES];
};

extern const struct field rtc_fields[];

device_read rtc_read;
device_write rtc_write;
