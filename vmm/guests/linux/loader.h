// Loads a kernel by the 64-bit boot protocol (Documentation/x86/boot.rst in Linux). There is no
// firmware, so the first instruction that the machine executes is the kernel's.
#pragma once

#include "vmm/machine/machine.h"

bool linux_load(struct machine *machine, const struct image_recipe *recipe, struct error *error);
