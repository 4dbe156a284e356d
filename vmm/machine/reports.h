// A report is a message in which the guest's code states a property or an event, through the SDK
// (guest/dejavm.h). The VMM does not interpret it. It keeps the bytes as an event (events.h), which
// lua/dejavm/sim/reports.lua reads.
#pragma once

#include "vmm/machine/machine.h"

// Copies a report out of guest memory. `format` is the number of the SDK's operation. Returns 0, or
// a negative errno for the guest.
int64_t report_take(struct machine *machine, uint64_t format, uint64_t address, uint64_t size);
