// After some instructions the architecture leaves status flags undefined, and on KVM they are then
// whatever the host's CPU makes them. No working program reads such flags. But they would be part
// of the state, and in R11 after a system call, so hashes would differ between hosts.
#pragma once

#include "vmm/machine/machine.h"

// Clears the status flags that are dead: those that the current thread is sure to overwrite before
// it reads them, or to carry only as far as a call or a return. The state then depends on neither
// the host nor the engine.
void flags_clear_dead(struct machine *machine, const struct engine_exit *exit);
