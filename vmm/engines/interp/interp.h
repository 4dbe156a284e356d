// The `interp` engine: the CPU model in software, one instruction at a time. It is the reference:
// where the architecture leaves a result undefined, the value given here is the model's.
#pragma once

#include "vmm/engines/engine.h"

#include <signal.h>

// The engine calls the `interrupted` hook soon after `*ticks` changes.
struct engine *interp_engine_create(struct store *store, const volatile sig_atomic_t *ticks);

// For an engine that builds on this one, in zeroed memory of its own.
struct interp;
void interp_start(struct interp *cpu, struct store *store, const volatile sig_atomic_t *ticks);
void interp_finish(struct interp *cpu);
