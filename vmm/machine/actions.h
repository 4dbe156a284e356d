// Carries out the faults and controls that journal/actions.h describes. An action that works alike
// on every guest is done here, and the others are passed to the kind of guest.
#pragma once

#include "vmm/machine/machine.h"

// Both are called for an entry of the journal. A refused action changes nothing.
bool actions_add_fault(struct machine *machine, const struct fault *fault, struct error *error);
bool actions_apply_control(struct machine *machine, enum control control, uint64_t value,
                           struct error *error);

// Applies the pending faults whose time has come.
void actions_apply_due_faults(struct machine *machine);

// The field list of the pending faults, which are a part of the state.
extern const struct field faults_fields[];
