// Finds out which parts of an executable are code, and where its functions are, from its sections,
// its symbols and its unwind tables.
#pragma once

#include "vmm/guests/program/executable.h"

// Fills `code` and `functions`.
void sections_find_code(struct executable *executable);
