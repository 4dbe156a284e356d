// Points memory operands and branches at the arena, or at addresses that no process can have.
#pragma once

#include "t/differential/trial.h"

bool is_accessed_memory(const struct decoded *decoded, const ZydisDecodedOperand *operand);

// Both change registers, displacements or memory. False if the trial is then not safe to run.
bool aim_memory_operands(uint64_t *stream, struct trial *trial);
bool aim_branch(uint64_t *stream, struct trial *trial);
