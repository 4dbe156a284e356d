// The source `schedule` in a Linux guest. Linux makes its own choice of thread, and on one CPU it
// would make the same one every time. So at random points the VMM holds up the CPU for a few
// milliseconds, as a busy host would. Linux charges that time to the running thread, and then
// prefers another.
//
// There is a point where each new thread or process starts. Others are frequent just after one has
// been made, and then become rarer.
// Nothing is held up while only one thread can run, or with the seed 0, whose times are
// therefore those of the work alone.
#pragma once

#include "vmm/devices/pc.h"

void schedule_saw_clone(struct machine *machine);
void schedule_saw_new_thread(struct machine *machine); // It is about to run its first instruction.
void schedule_settle(struct machine *machine);

// Returns the time of the next point, given that the CPU runs, or NEVER_NS.
uint64_t schedule_next_point_ns(const struct machine *machine);
