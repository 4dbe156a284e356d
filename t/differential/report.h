// Compares results, and explains a mismatch in TAP comments.
#pragma once

#include "t/differential/trial.h"

bool snapshots_equal(const struct snapshot *a, const struct snapshot *b);

void report_instruction(const char *label, const struct decoded *decoded);
void report_mismatch(const struct trial *trial, const struct snapshot *native,
                     const struct snapshot *interpreted);
