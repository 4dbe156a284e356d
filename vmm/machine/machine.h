// A machine is one virtual computer. It has three main parts:
//
// - The image (image.h) is what it was given at the start, and never changes.
// - The state (state.h) is everything that changes as it runs, apart from memory.
// - The engine (engines/engine.h) holds its memory and executes its instructions.
//
// run.h runs a machine, snapshot.h saves and restores it, and door.h changes it from outside.
#pragma once

#include "vmm/base/history.h"
#include "vmm/journal/replay.h"
#include "vmm/machine/host.h"
#include "vmm/machine/image.h"
#include "vmm/machine/state.h"

// A machine keeps four append-only logs. Those of the two output streams are numbered like the
// streams' file descriptors.
enum { HISTORY_JOURNAL, HISTORY_STDOUT, HISTORY_STDERR, HISTORY_EVENTS, HISTORIES };

// These options say how a machine is connected to this process. None of them changes what the guest
// does.
struct machine_options {
    char engine[16];     // "kvm", "interp" or "soft".
    bool echo;           // The guest's output is copied to ours; see echo.h.
    bool shows_console;  // The guest's console, if it has one, is copied to our standard error.
    bool folds;          // The machine computes `progress.fold`.
    bool forgets_output; // Output and events are not kept, which saves memory.
    bool forgets_input;  // Input and leaked values are not kept, so it must never be restored.
};

// Stands for the count of instructions once a machine has run on an engine that cannot count.
#define UNCOUNTED UINT64_MAX

// A position is a point in a run. It takes both numbers to name one, because time passes while the
// guest is idle, and on clock `exits` instructions pass while time stands still.
struct position {
    bool is_set;
    uint64_t time_ns, instructions; // The second may be UNCOUNTED.
};

// Progress is what is known about the run that led to a state. Snapshots carry it along. It is not
// hashed, because the guest cannot see it and not every engine can measure it.
struct progress {
    uint64_t instructions; // How many have been executed, or UNCOUNTED.
    // A running hash of the registers after each instruction, and of all that the VMM has written
    // to memory. Two runs that differ for even one instruction have different folds from then on.
    uint64_t fold;
    uint64_t entries;            // How many entries the journal has, not counting standard input.
    struct position diverged_at; // Where the run stopped following its replay, if it has.
    // A probe has stopped a program just after a thread was chosen. A run that stops at the same
    // position has not chosen it yet, so this state must not be compared with that one.
    bool is_ahead;
    uint64_t label; // A number that the embedder may attach. The VMM only carries it along.
};

// What it has cost the host to save a machine's state. Every member is a uint64_t.
struct snapshot_cost {
    struct store_work work;
    uint64_t collect_ns; // To list the dirty pages, and to write-protect them again.
    uint64_t state_ns;   // To save the fields.
};

struct machine {
    struct host *host;
    struct image *image;
    struct engine *engine;
    struct machine_options options;
    struct history *histories[HISTORIES];

    struct progress progress;
    struct replay replay;           // The recorded entries that it follows, if any.
    struct position first_input_at; // Where this machine first read standard input.

    struct run *run;           // The run in progress, or NULL.
    uint64_t host_deadline_ns; // If not 0, a run is abandoned at this time on the host's clock.
    // A run is abandoned when it is broken off at an arbitrary moment, as by a time-out. The state
    // may then be one that no run could stop in, so the machine must be restored before it runs
    // again.
    bool abandoned;
    struct position abandoned_at; // The last well-defined position before that.

    // Both are sums over the commits since they were last cleared, as a restore does.
    struct snapshot_cost cost;
    uint64_t changed_pages;
    size_t
        field_bytes; // The size of the last snapshot's fields, which the next one's will be near.
    // A recent state, or NULL. It is given up as soon as keeping it takes much memory.
    struct snapshot *recent;

    void *guest_local; // Whatever the kind of guest keeps for this machine outside the state.

    struct state state; // It must come last, because the guest's own part follows it.
};

struct machine *machine_create(struct host *host, const struct image_recipe *recipe,
                               const struct machine_options *options, uint64_t seed,
                               struct error *error);

// Makes a machine that has no state yet, for a snapshot to be restored into. It takes a new
// reference to the image.
struct machine *machine_create_empty(struct host *host, struct image *image,
                                     bool counts_instructions,
                                     const struct machine_options *options, struct error *error);

void machine_destroy(struct machine *machine);

// An engine may keep some registers to itself between runs. This copies them back into the state,
// and must be called before those registers are read or changed.
void machine_synchronise(struct machine *machine);

// Returns the registers of the thread that runs now, or that ran last.
static inline struct cpu *machine_cpu(struct machine *machine) {
    return machine->image->guest->cpu(machine);
}

// Returns the registers of a living thread, or NULL. The VMM sees all of Linux as thread 1.
static inline struct cpu *machine_cpu_of(struct machine *machine, uint64_t thread) {
    return machine->image->guest->cpu_of(machine, thread);
}

static inline bool machine_runs_kernel(const struct machine *machine) {
    return machine->image->guest->board != NULL;
}

static inline bool machine_has(const struct machine *machine, enum part part) {
    return machine->image->parts & part;
}

// Returns whether `progress.instructions` is exact, and will stay so.
static inline bool machine_counts(const struct machine *machine) {
    return machine->progress.instructions != UNCOUNTED &&
           machine->engine->operations->counts_instructions;
}

static inline struct position machine_position(const struct machine *machine) {
    return (struct position){true, machine->state.clock.now_ns,
                             machine_counts(machine) ? machine->progress.instructions : UNCOUNTED};
}

// Reseeds the machine, so that all its randomness from now on comes from this seed.
void machine_seed(struct machine *machine, uint64_t seed);

// Marks the machine as abandoned.
void machine_abandon(struct machine *machine);

// Adds to the count of executed instructions. On every clock but `exits` that advances time too.
void machine_count(struct machine *machine, uint64_t instructions);

// Resets `progress.fold` and keeps it from now on. The engine must be one that counts instructions.
void machine_start_folding(struct machine *machine);

// Makes everything happen that is due at the present time: faults, timers, and the end of waits.
void machine_settle(struct machine *machine);

// Both of these end the guest, so that it runs no further. `address` is the memory address that
// caused the crash, or NO_ADDRESS.
void machine_exit(struct machine *machine, int status);
__attribute__((format(printf, 4, 5))) void machine_crash(struct machine *machine, int signal,
                                                         uint64_t address, const char *format, ...);

// Gives the user a warning, unless a machine with the same image has already given the same one.
__attribute__((format(printf, 2, 3))) void machine_warn(struct machine *machine, const char *format,
                                                        ...);
