// The `soft` engine is the interpreter together with a dynamic binary translator, which compiles
// frequently executed guest code to host code.
//
// Guest and host are both x86-64, so translation mostly copies instructions. The guest cannot
// detect it. Translated code does only what cannot fault and what the TLB already allows. It leaves
// everything else to the interpreter, from a page fault to the last few instructions before a
// deadline.
#pragma once

#include "vmm/engines/engine.h"

#include <signal.h>

// Code that runs less often is not worth translating.
enum { VISITS_BEFORE_TRANSLATING = 8 };

// The cache of translated code, which all the machines of a process share.
struct translations;

// NULL if this host cannot run translated code; the interpreter alone then gives the same results.
struct translations *translations_create(void);
void translations_destroy(struct translations *translations);
uint64_t translations_made(const struct translations *translations);

// With `translations` NULL it only interprets. `ticks` is as for interp_engine_create().
struct engine *soft_engine_create(struct translations *translations, struct store *store,
                                  const volatile sig_atomic_t *ticks);
