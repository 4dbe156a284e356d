// A site is a place in translated code that uses a guest's address directly, through the window
// (interp/window.h). If the page is not there, the host raises a signal. Its handler sends the code
// to the site's way out, from where the interpreter executes the instruction. A site that keeps
// faulting is translated again with a look into the TLB.
#pragma once

#include "vmm/engines/soft/cache.h"

// Makes this process catch the faults of these translations' sites. Other faults take their course.
void sites_catch_faults(struct translations *translations);
void sites_forget(const struct translations *translations);

// Lets the window admit the page that the last fault was for, once the interpreter has had its turn
// and the CPU is back in that address space.
void sites_follow_up(struct translations *translations, struct interp *cpu);
