// What a program guest contributes to the sources (journal/sources.h) and to calls/calls.h.
#pragma once

#include "vmm/calls/calls.h"

extern const struct caller program_caller;

// The sources `aslr`, `pid` and `random` decide how a program starts, and a script may vary them
// after it has made the machine. So this applies them just before the first instruction. At any
// later time it does nothing.
void program_start(struct machine *machine);
