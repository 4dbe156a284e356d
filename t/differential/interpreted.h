// Runs a trial on the `interp` engine, as a program guest.
#pragma once

#include "t/differential/trial.h"

struct interpreter *interpreter_create(void);
void interpreter_destroy(struct interpreter *interpreter);
void interpreter_run(struct interpreter *interpreter, const struct trial *trial,
                     struct snapshot *after);
