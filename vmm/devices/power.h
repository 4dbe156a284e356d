// These are the ports by which a kernel turns the machine off (ACPI 6.5, section 4.8.3.7) and
// resets it. Our init does neither, so both end the run as a crash. The kernel is told to reset
// when it panics.
#pragma once

#include "vmm/devices/device.h"

enum { SLEEP_CONTROL_PORT = 0x600, SLEEP_STATUS_PORT, POWER_OFF_SLEEP_TYPE = 5 };

// This is the keyboard controller's reset, which Linux uses if it panics before it has read the
// ACPI tables.
enum { RESET_PORT = 0x64, RESET_VALUE = 0xfe };

device_write power_write_sleep, power_write_reset;

// Ends the run as a crash. The message is the kernel's panic if the console shows one, and
// otherwise `event`.
void power_crash(struct machine *machine, const char *event);
