// What the SDK says of properties and events. The VMM keeps the bytes as an event, and only
// lua/dejavm/sim/reports.lua reads them.
#pragma once

#include "vmm/machine/machine.h"

// `format` is the SDK's operation. Returns 0, or a negative errno for the guest.
int64_t report_take(struct machine *machine, uint64_t format, uint64_t address, uint64_t size);
