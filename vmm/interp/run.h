// The interpreter's loop.
#pragma once

#include "vmm/interp/cpu.h"

// As the engine's run(), on registers that are already in `cpu`.
void interp_run(struct interp *cpu, uint64_t limit, struct engine_exit *exit);
