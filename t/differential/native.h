// Runs a trial on the host's CPU, in this process.
#pragma once

#include "t/differential/trial.h"

// Maps the arena and catches signals. Returns the base of FS, which belongs to the C library.
uint64_t native_prepare(void);

void native_run(const struct trial *trial, struct snapshot *after);
