// Finds the leaking instructions of an executable.
#pragma once

#include "vmm/program/executable.h"

// Fills `sites`.
void sites_find(struct executable *executable);
