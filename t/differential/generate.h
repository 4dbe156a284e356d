// Makes the trials of a form.
#pragma once

#include "t/differential/forms.h"

// `background` is what the data pages hold apart from the operands. The result touches no memory
// and runs no code of the host's. False if the form seems to have no such trial.
bool generate_trial(struct trial *trial, const struct form *form, uint64_t stream,
                    const uint8_t background[DATA_BYTES]);
