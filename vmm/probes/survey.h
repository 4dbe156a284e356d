// A survey watches a run for the explorer, and picks at random a point at which preempting a thread
// might expose a race.
//
// A choice that is uniform over time would nearly always fall in a hot loop, or in the loader. So
// it is made in three steps. First it picks a thread. Then it picks an instruction that this thread
// ran while other threads existed, and that uses memory other than its stack, or makes or follows a
// system call. Last, it picks one of the times that the thread ran that instruction.
//
// Usually only contested instructions take part. Those are the ones that used a word of memory that
// another thread used too, with at least one of the two writing.
#pragma once

#include "vmm/machine/machine.h"

struct survey;

struct survey_choice {
    uint64_t position; // The count of instructions before the chosen one.
    uint64_t thread;   // The thread's number, in a program guest.
    uint64_t address;
    uint64_t word; // the aligned virtual address that it uses, or 0
};

// The machine's runs are surveyed from this call until survey_finish(), for at most `steps`
// instructions of user code. Its engine must be one that counts. If `word` is not 0, only uses of
// that word are candidates, and only by threads other than the one that runs now.
struct survey *survey_start(struct machine *machine, uint64_t seed, uint64_t steps, uint64_t word);

// Whether it has seen all the steps that it may.
bool survey_is_full(const struct survey *survey);

// Ends the survey and makes the choice. Returns false if there was no candidate. If `address` is
// not 0, only the instruction there is a candidate.
bool survey_finish(struct survey *survey, uint64_t address, struct survey_choice *choice);
