// Loads a program as execve() would, but at addresses that never vary.
#pragma once

#include "vmm/machine/machine.h"

#define MAIN_STACK_BYTES (UINT64_C(8) << 20)

bool program_load(struct machine *machine, const struct image_recipe *recipe, struct error *error);
