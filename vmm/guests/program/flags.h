// The architecture leaves some flags undefined, and on KVM they are whatever the host makes them.
// No working program reads those, but they would be in the state, and in R11 after a system call.
#pragma once

#include "vmm/machine/machine.h"

// Clears the status flags that the current thread is sure to overwrite, or to leave behind at a
// call or return, before it reads them. So a state does not depend on the host or the engine.
void flags_clear_dead(struct machine *machine, const struct engine_exit *exit);
