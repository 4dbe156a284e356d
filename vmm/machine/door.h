// "The door" is this project's name for a rule: there is only one way to change a machine from
// outside, and that is to give it a journal entry (journal/journal.h) through the functions here.
// They apply the entry and log it together with its position. Since nothing gets in unlogged, the
// journal is enough to repeat a run.
//
// A machine can also replay recorded entries (journal/replay.h). Its place in that list is
// `progress.entries`, so restoring a snapshot also goes back in the list. If an entry does not fit
// the run, or a new one is made by hand, the machine has diverged from the recording. It then notes
// the position in `progress.diverged_at`, and ignores the rest of the list.
#pragma once

#include "vmm/machine/machine.h"

// Applies a new entry now and appends it to the journal. If the machine was replaying, it has now
// diverged. A refused entry changes nothing.
bool journal_enter(struct machine *machine, enum entry_kind kind, uint64_t target, const void *data,
                   size_t size, struct error *error);

// Does the same for an entry that is no divergence: one from the replay, or a value that the guest
// has asked for.
bool journal_repeat(struct machine *machine, enum entry_kind kind, uint64_t target,
                    const void *data, size_t size, struct error *error);

// Returns the next change that the replay will make, or NULL. If replay_catch_up() has just been
// called, that change is not yet due.
const struct entry *replay_next_change(const struct machine *machine);

// Applies the recorded changes that belong to the present position, but stops once the machine has
// had `entry_limit` entries in all.
void replay_catch_up(struct machine *machine, uint64_t entry_limit);

// Logs a value that an open leak has taken from the host. During a replay, `value` is first
// overwritten with the recorded one.
void replay_pass_leak(struct machine *machine, uint64_t leak, void *value, size_t size);

// Ends the replay. If entries were left, the machine has diverged at the present position.
void replay_leave(struct machine *machine);
