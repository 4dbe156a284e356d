// Keeps a program's threads, and schedules them on the one virtual CPU. After each exit, the next
// thread is drawn at random from those that can run. On clocks that count instructions, a thread is
// also preempted after a time slice of random length.
//
// The explorer can switch to priority scheduling, as in probabilistic concurrency testing (PCT).
// Each thread then has a rank, and the one with the lowest rank runs.
#pragma once

#include "vmm/guests/program/process.h"

// The living thread with this number, or NULL.
struct thread *thread_find(struct process *process, uint64_t number);

// Adds a thread that is ready, has its number, and is otherwise all zeros. Returns NULL if there
// are too many.
struct thread *thread_add(struct process *process);

// Ends a thread, and returns whether any other is still alive.
bool thread_end(struct machine *machine, struct thread *thread);

void thread_sleep(struct thread *thread, enum clock_kind kind, uint64_t deadline_ns);

// Returns the thread that has waited longest on `futex`, among those with a bit of `bitset` and a
// ticket below `tickets`; or NULL.
struct thread *thread_first_waiter(struct process *process, uint64_t futex, uint32_t bitset,
                                   uint64_t tickets);

// Wakes up to `limit` waiters and returns how many.
int64_t threads_wake(struct process *process, uint64_t futex, uint32_t bitset, int64_t limit);

void threads_end_due_waits(struct machine *machine);

// Returns the time at which a thread can run if no other wakes it, or NEVER_NS.
uint64_t thread_ready_ns(const struct machine *machine, const struct thread *thread);
// The next time after now at which a wait, a pause or a time slice ends, or NEVER_NS.
uint64_t threads_next_event_ns(struct machine *machine);

// Starts priority scheduling, with newly drawn ranks. So that no thread starves, the running one is
// demoted at each multiple of `demotion_ns`. A value of 0 ends priority scheduling.
void threads_prioritise(struct machine *machine, uint64_t demotion_ns);

// Gives a thread the lowest priority, if it is alive.
void threads_demote(struct machine *machine, uint64_t number);

// Makes `current` a thread that can run now; false if there is none.
bool threads_schedule(struct machine *machine);
