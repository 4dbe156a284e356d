// ACPI's sleep and reset registers (ACPI 6.5, 4.8.3.6 and 4.8.3.7). Our init never uses them, so
// either ends the run as a crash. The kernel is told to reset when it panics.
#pragma once

#include "vmm/devices/device.h"

enum { POWER_PORT = 0x600, POWER_OFF_SLEEP_TYPE = 5, POWER_RESET_VALUE = 1 };
enum { POWER_SLEEP_CONTROL, POWER_SLEEP_STATUS, POWER_RESET, POWER_PORTS };

device_write power_write;

// Ends the run with the kernel's panic, if the console shows one, or else with `event`.
void power_crash(struct machine *machine, const char *event);
