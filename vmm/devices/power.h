// The ways to turn the machine off (ACPI 6.5, 4.8.3.7) and to reset it. Our init uses neither, so
// either ends the run as a crash. The kernel is told to reset when it panics.
#pragma once

#include "vmm/devices/device.h"

enum { SLEEP_CONTROL_PORT = 0x600, SLEEP_STATUS_PORT, POWER_OFF_SLEEP_TYPE = 5 };

// The keyboard controller's, which is where Linux turns if it panics before it has read ACPI.
enum { RESET_PORT = 0x64, RESET_VALUE = 0xfe };

device_write power_write_sleep, power_write_reset;

// Ends the run with the kernel's panic, if the console shows one, or else with `event`.
void power_crash(struct machine *machine, const char *event);
