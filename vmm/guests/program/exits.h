// Handles a program's exits, which are the moments at which it would enter a real kernel. A system
// call is served, a leaking instruction is emulated, and any other exception ends the program with
// the signal that Linux would send.
#pragma once

#include "vmm/machine/machine.h"

void program_handle_exit(struct machine *machine, const struct engine_exit *exit);
