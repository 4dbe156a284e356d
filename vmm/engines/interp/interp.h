// The `interp` engine is an interpreter, which executes the CPU model one instruction at a time. It
// is the reference for the other engines: where the architecture leaves a result undefined, the
// value that it gives defines the model's.
#pragma once

#include "vmm/engines/engine.h"

#include <signal.h>

// The engine calls the `interrupted` hook soon after `*ticks` changes.
struct engine *interp_engine_create(struct store *store, const volatile sig_atomic_t *ticks);

// The `soft` engine embeds an interpreter, and uses these two. It must supply zeroed memory for it.
struct interp;
void interp_start(struct interp *cpu, struct store *store, const volatile sig_atomic_t *ticks);
void interp_finish(struct interp *cpu);
