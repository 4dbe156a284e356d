// A machine: an image, a state, and an engine that holds its memory and runs it.
#pragma once

#include "vmm/base/history.h"
#include "vmm/journal/replay.h"
#include "vmm/machine/host.h"
#include "vmm/machine/image.h"
#include "vmm/machine/state.h"

// Those of the two output streams have the streams' descriptors as their numbers.
enum { HISTORY_JOURNAL, HISTORY_STDOUT, HISTORY_STDERR, HISTORY_EVENTS, HISTORIES };

// How a machine is attached to this process. None of it changes what the guest does.
struct machine_options {
    char engine[16];
    bool echo;          // the guest's output is also ours
    bool shows_console; // the kernel's console goes to our standard error
    bool folds;         // keeps `progress.fold`
    bool forgets_output;
    bool forgets_input; // and leaked values, and so must never be restored
};

#define UNCOUNTED UINT64_MAX

// A place in a run. Neither number names it alone: time passes while nothing runs, and on clock
// `exits` instructions pass while time stands.
struct position {
    bool is_set;
    uint64_t time_ns, instructions; // the second may be UNCOUNTED
};

// What is known of the way to a state. The guest cannot see it and not every engine can tell, so it
// travels with snapshots but is no part of a hash.
struct progress {
    uint64_t instructions;       // or UNCOUNTED
    uint64_t fold;               // of every instruction's effect, and of all that the VMM wrote
    uint64_t entries;            // in the journal, apart from input
    struct position diverged_at; // where it left its replay
    uint64_t label;              // any number that the embedder attaches
};

struct machine {
    struct host *host;
    struct image *image;
    struct engine *engine;
    struct machine_options options;
    struct history *histories[HISTORIES];

    struct progress progress;
    struct replay replay;
    struct position first_input_at; // where this machine first read standard input

    struct run *run;              // the one in progress
    uint64_t host_deadline_ns;    // if not 0, runs are abandoned at this host time
    bool abandoned;               // stopped between two positions: only a restore mends it
    struct position abandoned_at; // the last whole one before that
    void *guest_local;            // see `local_bytes` in guest.h

    struct state state;
};

struct machine *machine_create(struct host *host, const struct image_recipe *recipe,
                               const struct machine_options *options, uint64_t seed,
                               struct error *error);

// A machine with no state yet, to restore into. Takes a new reference to the image.
struct machine *machine_create_empty(struct host *host, struct image *image,
                                     bool counts_instructions,
                                     const struct machine_options *options, struct error *error);

void machine_destroy(struct machine *machine);

// Brings `state` up to date with the registers that the engine keeps, for reading or changing.
void machine_synchronise(struct machine *machine);

static inline struct cpu *machine_cpu(struct machine *machine) {
    return machine->image->guest->cpu(machine);
}

// The registers of a living thread, or NULL. To the VMM, Linux is thread 1.
static inline struct cpu *machine_cpu_of(struct machine *machine, uint64_t thread) {
    return machine->image->guest->cpu_of(machine, thread);
}

static inline bool machine_runs_kernel(const struct machine *machine) {
    return machine->image->guest->board != NULL;
}

static inline bool machine_has(const struct machine *machine, enum part part) {
    return machine->image->parts & part;
}

static inline bool machine_counts(const struct machine *machine) {
    return machine->progress.instructions != UNCOUNTED &&
           machine->engine->operations->counts_instructions;
}

static inline struct position machine_position(const struct machine *machine) {
    return (struct position){true, machine->state.clock.now_ns,
                             machine_counts(machine) ? machine->progress.instructions : UNCOUNTED};
}

// Draws all randomness from here on from this seed.
void machine_seed(struct machine *machine, uint64_t seed);

// Notes that a run was given up between two positions.
void machine_abandon(struct machine *machine);

// So many more instructions have run. On every clock but `exits` that moves time too.
void machine_count(struct machine *machine, uint64_t instructions);

// Starts `progress.fold` afresh, on an engine that counts.
void machine_start_folding(struct machine *machine);

// Applies what is due at the present time: faults, and the end of waits.
void machine_settle(struct machine *machine);

// Both end the guest's run for good. `address` is what the crash tried to use, or NO_ADDRESS.
void machine_exit(struct machine *machine, int status);
__attribute__((format(printf, 4, 5))) void machine_crash(struct machine *machine, int signal,
                                                         uint64_t address, const char *format, ...);

// Tells the user, once for each text and image.
__attribute__((format(printf, 2, 3))) void machine_warn(struct machine *machine, const char *format,
                                                        ...);
