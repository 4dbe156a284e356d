// What differs between the kinds of guest: a program (program/), and Linux (linux/).
#pragma once

#include "vmm/engines/engine.h"
#include "vmm/journal/actions.h"

struct image_recipe;
struct state;

struct guest_kind {
    unsigned bit;               // FOR_PROGRAM or FOR_LINUX, as in the table of actions.
    const struct field *fields; // of struct state: state_fields, and the kind's own part
    const struct board *board;  // NULL for a program
    size_t local_bytes; // each machine gets so many zeros as `guest_local`, outside its state

    // Connects a new machine's engine to the guest's part of the state.
    void (*attach)(struct machine *machine);

    // Replaces the state with saved fields, after the memory has been restored.
    void (*restore)(struct machine *machine, const uint8_t *saved);

    // Is shown the running registers at each tick of the host. May be NULL.
    void (*observe)(struct machine *machine, const struct cpu *sample);

    // Makes the state and the memory of time 0.
    bool (*load)(struct machine *machine, const struct image_recipe *recipe, struct error *error);

    // Whether memory holds only zeros wherever the state has none.
    bool (*covers)(const struct state *state, const struct store *store, store_id memory);

    // The registers of what runs now, or ran last.
    struct cpu *(*cpu)(struct machine *machine);

    // Makes everything happen that is due by now. Calling it more often must change nothing.
    void (*settle)(struct machine *machine);

    // Whether the CPU has something to run now; may choose what.
    bool (*choose)(struct machine *machine);

    // The next time after now at which settle() or choose() has something new to do, or NEVER_NS.
    uint64_t (*next_event_ns)(struct machine *machine);

    // As the engine's run(); and then what to do about an exit other than EXIT_STEPPED.
    bool (*execute)(struct machine *machine, uint64_t limit, struct engine_exit *exit,
                    struct error *error);
    void (*serve)(struct machine *machine, const struct engine_exit *exit);

    // Why nothing will ever run again.
    void (*describe_deadlock)(struct machine *machine, char *text, size_t size);

    // Carry out the actions that the table gives to this kind of guest and that machine/actions.c
    // does not handle itself. The first may be NULL if there are none. The second returns false,
    // having changed nothing, if the value does not fit this machine.
    void (*apply_fault)(struct machine *machine, const struct fault *fault);
    bool (*apply_control)(struct machine *machine, enum control control, uint64_t value);
};

extern const struct guest_kind program_guest, linux_guest;
