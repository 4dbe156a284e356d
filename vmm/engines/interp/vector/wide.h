// Defines the value of a YMM register, and how the handlers of AVX reach their operands.
//
// Most instructions of AVX do what one of SSE does, to each half of their operands; see halves.c.
// The rest have handlers of their own in wide.c.
#pragma once

#include "vmm/engines/interp/vector/vector.h"

enum { YMM_BYTES = 2 * XMM_BYTES };

union wide {
    union vector halves[2];
    uint8_t u8[YMM_BYTES];
    uint32_t u32[8];
    uint64_t u64[4];
};

// Faults unless a kernel has turned AVX on, which it cannot do in x86-64-v2.
INLINE void require_avx(struct interp *cpu) {
    if (!avx_is_on(cpu->system))
        raise_exception(cpu, VECTOR_INVALID_OPCODE, 0);
    if (cpu->system->cr0 & CR0_TS)
        raise_exception(cpu, VECTOR_NO_FPU, 0);
}

INLINE uint8_t *upper_half(struct interp *cpu, size_t index) {
    return cpu->registers->extensions.ymm_high + index * XMM_BYTES;
}

// A whole YMM register, or any other operand zero-extended. Memory need not be aligned.
union wide get_wide(struct interp *cpu, const struct instruction *instruction, unsigned n);

// Writes the first operand, which is memory or a vector register. An instruction that is not long
// clears the register's upper half.
void put_wide(struct interp *cpu, const struct instruction *instruction, const union wide *value);

// These two choose a handler for an instruction with a VEX prefix, or return NULL.
family wide_family, halves_family;

// Returns whether a mnemonic is of FMA. Its handler takes `form` in place of an immediate.
bool fused_describe(ZydisMnemonic mnemonic, uint8_t *form);
