// The ACPI tables, which are the only way to tell Debian's cloud kernel of devices that are not on
// PCI. They describe a "hardware-reduced" machine: no 8259, no 8254, no power-management events.
#pragma once

#include "vmm/base/bytes.h"

enum { ACPI_ADDRESS = 0xe0000 };

// Fills an empty buffer with what belongs at ACPI_ADDRESS. The root pointer comes first.
void acpi_build(struct buffer *tables);
