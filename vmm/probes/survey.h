// Watches a run, and picks a place in it at which stopping a thread might matter.
//
// A choice that is even over time would nearly always fall in a hot loop, or in the loader. So it
// is made in steps: a thread; an instruction that it ran in company, which uses memory other than
// its stack, or makes or follows a system call; and one of the times that it ran that. Mostly only
// contested instructions take part: those that used a word which another thread used too, with one
// of them writing.
#pragma once

#include "vmm/machine/machine.h"

struct survey;

struct survey_choice {
    uint64_t position; // the count of instructions before it
    uint64_t thread;   // of a program guest
    uint64_t address;
    uint64_t word; // the aligned virtual address that it uses, or 0
};

// Runs of the machine between these two are surveyed, for so many steps of the guest's own code. It
// must be on an engine that counts. A `word` other than 0 admits only uses of that one, by other
// threads than the one that runs now.
struct survey *survey_start(struct machine *machine, uint64_t seed, uint64_t steps, uint64_t word);

// Whether it has seen all the steps that it may.
bool survey_is_full(const struct survey *survey);

// Returns false if there was no such place. An `address` other than 0 admits only that instruction.
bool survey_finish(struct survey *survey, uint64_t address, struct survey_choice *choice);
