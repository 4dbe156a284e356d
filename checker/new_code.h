// Runs a program's thread at native speed, but stops whenever it is about to execute code for the
// first time. KVM counts no instructions, so the checker needs other points between two exits that
// two runs can both find. These stops are such points.
#pragma once

#include "vmm/machine/machine.h"

struct new_code_finder;

// With `only_generated`, it stops only at code that was made at run time, and not at code from the
// executable.
struct new_code_finder *new_code_start(struct machine *machine, bool only_generated);

// Runs to the next new code, and then gives EXIT_STEPPED. If an ordinary exit comes first, it gives
// that.
bool new_code_advance(struct new_code_finder *finder, struct engine_exit *exit,
                      struct error *error);

// Snapshots may be taken while a finder is active. Anything else must wait until it has been
// stopped.
void new_code_stop(struct new_code_finder *finder);
