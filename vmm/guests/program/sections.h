// What an executable says about where its code is.
#pragma once

#include "vmm/guests/program/executable.h"

// Fills `code` and `functions`.
void sections_find_code(struct executable *executable);
