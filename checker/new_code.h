// Runs a thread at native speed, but stops whenever it is about to execute code for the first time.
// On KVM, which counts no instructions, those stops are places that two replays can both find.
#pragma once

#include "vmm/machine/machine.h"

struct new_code_finder;

// With `only_generated`, the code that came from the executable is left alone.
struct new_code_finder *new_code_start(struct machine *machine, bool only_generated);

// Gives EXIT_STEPPED at new code, and otherwise the exit that ends the stretch.
bool new_code_advance(struct new_code_finder *finder, struct engine_exit *exit,
                      struct error *error);

// Snapshots may be taken during a finder. Anything else must wait until it is stopped.
void new_code_stop(struct new_code_finder *finder);
