// Searches an executable for its leaking instructions (cpu/leaking.h), so that the loader can
// replace them with traps (traps.h). The places that it finds are called sites.
#pragma once

#include "vmm/guests/program/executable.h"

// Fills `sites`, once. The search can take long, so it waits until a machine needs it.
void sites_find(struct executable *executable);
