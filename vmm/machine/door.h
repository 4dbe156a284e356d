// The door.
#pragma once

#include "vmm/machine/machine.h"

// Carries out an entry now and records it. A refused entry changes nothing.
bool journal_enter(struct machine *machine, enum entry_kind kind, uint64_t target, const void *data,
                   size_t size, struct error *error);

// The same, for an entry that keeps the machine on its replay.
bool journal_repeat(struct machine *machine, enum entry_kind kind, uint64_t target,
                    const void *data, size_t size, struct error *error);

// The next action, or NULL. It is not yet due if replay_catch_up() has just been called.
const struct entry *replay_next_change(const struct machine *machine);

// Carries out the actions of the present position, until the machine has had `entry_limit` entries.
void replay_catch_up(struct machine *machine, uint64_t entry_limit);

// Records what a leak has let in, after putting the replay's value in its place if there is one.
void replay_pass_leak(struct machine *machine, uint64_t leak, void *value, size_t size);

// From here on the machine runs freely.
void replay_leave(struct machine *machine);
