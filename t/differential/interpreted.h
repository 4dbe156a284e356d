// Runs a trial on the `interp` engine or the `soft` engine, as a program guest.
#pragma once

#include "t/differential/trial.h"

struct interpreter *interpreter_create(bool translates, bool is_v3);
void interpreter_destroy(struct interpreter *interpreter);
void interpreter_run(struct interpreter *interpreter, const struct trial *trial,
                     struct snapshot *after);
