// Threads and their scheduler. After each exit the next thread is drawn from those that can run; on
// clock `instructions`, also after a time slice of drawn length. Under priorities, as in PCT, it is
// the one of lowest rank.
#pragma once

#include "vmm/guests/program/process.h"

// The living thread with this number, or NULL.
struct thread *thread_find(struct process *process, uint64_t number);

// A ready thread with its number set and all else zero, or NULL if there are too many.
struct thread *thread_add(struct process *process);

// Returns whether another thread lives on.
bool thread_end(struct machine *machine, struct thread *thread);

void thread_sleep(struct thread *thread, enum clock_kind kind, uint64_t deadline_ns);

// The longest waiter on `futex` with one of the bits and a ticket below `tickets`, or NULL.
struct thread *thread_first_waiter(struct process *process, uint64_t futex, uint32_t bitset,
                                   uint64_t tickets);

// Wakes up to `limit` waiters and returns how many.
int64_t threads_wake(struct process *process, uint64_t futex, uint32_t bitset, int64_t limit);

void threads_end_due_waits(struct machine *machine);

// When that thread can run if no other helps it, or NEVER_NS.
uint64_t thread_ready_ns(const struct machine *machine, const struct thread *thread);
// The next time after now at which a wait, a pause or a time slice ends, or NEVER_NS.
uint64_t threads_next_event_ns(struct machine *machine);

// Ranks are drawn anew. So that no thread starves, the one that runs is put last at each multiple
// of `demotion_ns`; 0 ends priorities.
void threads_prioritise(struct machine *machine, uint64_t demotion_ns);

// Puts a thread last, if it lives.
void threads_demote(struct machine *machine, uint64_t number);

// Makes `current` a thread that can run now; false if there is none.
bool threads_schedule(struct machine *machine);
