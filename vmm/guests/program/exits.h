// What a kernel would do when a program's thread enters it.
#pragma once

#include "vmm/machine/machine.h"

void program_handle_exit(struct machine *machine, const struct engine_exit *exit);
