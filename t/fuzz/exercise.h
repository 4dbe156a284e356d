// What the fuzz targets share. Each aborts at whatever it finds. None of them uses KVM.
#pragma once

#include "vmm/machine/snapshot.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

// The process's one host.
struct host *fuzz_host(void);

// Runs a state that has passed its check a little way on `interp` and on `soft`, following these
// packed entries. Both must end alike, and in a state that passes too.
void exercise_state(const struct snapshot *state, const struct buffer *entries);

// Gives a file these bytes and then, if wanted, their checksum. Loads it as each kind of file, and
// exercises the states of whatever is accepted.
void exercise_file(const void *bytes, size_t size, bool adds_checksum);
