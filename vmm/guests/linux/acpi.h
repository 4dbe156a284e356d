// Builds the ACPI tables, in which firmware describes the hardware to a kernel. They are the only
// way to tell Debian's cloud kernel about devices that are not on PCI. They describe a
// "hardware-reduced" machine, which has no 8259 interrupt controller, no 8254 timer and no
// power-management events.
#pragma once

#include "vmm/base/bytes.h"

enum { ACPI_ADDRESS = 0xe0000 };

// Fills an empty buffer with what belongs at ACPI_ADDRESS. The root pointer comes first.
void acpi_build(struct buffer *tables);
