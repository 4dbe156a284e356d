// Which forms the model must have, and which of them the host cannot judge. This is written apart
// from model_has(), so that each checks the other.
#pragma once

#include "t/differential/forms.h"

// In x86-64-v2 or v3, or one of the model's few additions to it.
bool is_expected_in_model(const struct decoded *decoded, bool is_v3);

// Why a form of the model is not run natively, or NULL if it is.
const char *exemption(const struct decoded *decoded);

// Both explain a failure in TAP comments.
bool model_is_as_expected(const struct forms *forms, bool is_v3);
bool every_mnemonic_is_known(const struct forms *forms);
