// What the architecture leaves open, and what vendors do differently.
#pragma once

#include "t/differential/trial.h"

// Copies into `interpreted` every part of `native` in which the two are allowed to differ as they
// do. What differs afterwards is a bug.
void forgive_undefined(const struct trial *trial, const struct snapshot *native,
                       struct snapshot *interpreted);
