// A machine's make-up is the set of optional parts that it was built with. It belongs to the image
// and is stored with it, so a stored run always gets the machine that it was made on.
//
// Whatever would change what a guest sees, or add to its state, becomes a new part: new machines
// have it, and those in older files do not. A part's fields are neither saved nor hashed on a
// machine that lacks it (see `part` in fields.h). Files hold these bits, so none is ever reused.
#pragma once

enum part {
    PART_TIMED_EXITS = 1 << 0, // clock `both`: exits take time, although instructions do too
    PART_SEEDED_TSC = 1 << 1,  // the seed moves a program's time-stamp counter
    PART_EXACT_CALLS = 1 << 2, // a program guest stops where Linux would give another answer
    PART_COMMANDS = 1 << 3,    // Linux's init takes commands at any time, and can freeze the others
    ALL_PARTS = (1 << 4) - 1,
};

// What every new guest of each kind has.
enum {
    PROGRAM_PARTS = PART_SEEDED_TSC | PART_EXACT_CALLS,
    LINUX_PARTS = PART_COMMANDS,
};
