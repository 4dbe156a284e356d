// Finds the leaking instructions of an executable.
#pragma once

#include "vmm/guests/program/executable.h"

// Fills `sites`, once. The search can take long, so it waits until a machine needs it.
void sites_find(struct executable *executable);
