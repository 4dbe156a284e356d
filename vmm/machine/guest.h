// A guest is the software that runs in a machine. There are two kinds: a single program with no
// kernel (guests/program/), and Linux (guests/linux/). The code in machine/ is the same for both,
// and reaches whatever differs between them through this table of constants and functions.
#pragma once

#include "vmm/engines/engine.h"
#include "vmm/journal/actions.h"
#include "vmm/journal/sources.h"

struct image_kind;
struct image_recipe;
struct state;

struct guest_kind {
    unsigned bit;                   // FOR_PROGRAM or FOR_LINUX, as in the table of actions.
    const struct image_kind *image; // Describes the guest's own part of an image; see image.h.
    const struct board *board;      // The hardware around a kernel's CPU. NULL for a program.
    const struct field *fields;     // Lists the whole state, with the guest's own part.
    size_t state_bytes;             // The size of the guest's own part of the state.
    size_t local_bytes;             // The size of `guest_local` in struct machine.

    // Connects the engine of a new machine to the guest's part of the state.
    void (*attach)(struct machine *machine);

    // Fills in the state and the memory as they are at time 0.
    bool (*load)(struct machine *machine, const struct image_recipe *recipe, struct error *error);

    // Returns the registers of the thread that runs now, or that ran last.
    struct cpu *(*cpu)(struct machine *machine);

    // Returns the number of that thread. The VMM sees all of Linux as thread 1.
    uint64_t (*thread)(struct machine *machine);

    // Returns the registers of the living thread with this number, or NULL.
    struct cpu *(*cpu_of)(struct machine *machine, uint64_t thread);

    // Appends the registers of all threads as fields_save() does, so that they can be hashed.
    void (*save_registers)(const struct machine *machine, struct buffer *saved);

    // The run loop in run.c calls the next five functions, over and over.

    // Makes everything happen that is due by now, such as a timer that expires or a sleep that
    // ends. Calling it more often must change nothing.
    void (*settle)(struct machine *machine);

    // Returns whether the CPU has something to run now. A program picks its next thread here.
    bool (*choose)(struct machine *machine);

    // Returns the next time at which settle() or choose() will have something new to do, or
    // NEVER_NS.
    uint64_t (*next_event_ns)(struct machine *machine);

    // Runs at most `limit` instructions, as the engine's run() does.
    bool (*execute)(struct machine *machine, uint64_t limit, struct engine_exit *exit,
                    struct error *error);

    // Handles an exit other than EXIT_STEPPED, for example by serving a system call.
    void (*serve)(struct machine *machine, const struct engine_exit *exit);

    // Is shown the general registers whenever the host's tick interrupts the guest. It must not
    // change the state. May be NULL.
    void (*observe)(struct machine *machine, const struct cpu *sample);

    // Explains to the user why nothing will ever run again.
    void (*describe_deadlock)(struct machine *machine, char *text, size_t size);

    // Replaces the state with the saved fields of a snapshot, whose memory is already in place.
    void (*restore)(struct machine *machine, const uint8_t *saved);

    // Checks a snapshot from a file: returns whether the tree `memory` holds only zeros at the
    // addresses where this state has no memory.
    bool (*covers)(const struct state *state, const struct store *store, store_id memory);

    // Returns whether a write that the VMM makes now is to be left out of dirty-page tracking. Only
    // a snapshot bug that was opened with `--leak` asks for that. May be NULL.
    bool (*skips_tracking)(const struct machine *machine);

    // These carry out the actions that the table gives to this kind of guest and that actions.c
    // does not handle itself. The first may be NULL if there are none. The second returns false,
    // having changed nothing, if the value does not fit this machine.
    void (*apply_fault)(struct machine *machine, const struct fault *fault);
    bool (*apply_control)(struct machine *machine, enum control control, uint64_t value);

    // Is told that a source has a new seed, if the guest must pass that on. May be NULL.
    void (*renew_source)(struct machine *machine, enum source source);

    // These deliver a network frame and a message for init. Each is NULL if the guest takes none.
    void (*receive_frame)(struct machine *machine, const void *frame, size_t size);
    bool (*receive_message)(struct machine *machine, uint64_t type, const void *bytes, size_t size,
                            struct error *error);
};
