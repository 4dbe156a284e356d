// Operands that favour the edges: carries, shift counts, ties, NaNs, denormals and infinities.
#pragma once

#include "vmm/base/random.h"
#include "vmm/cpu/registers.h"

enum lanes { LANES_8, LANES_16, LANES_32, LANES_64, LANES_TEXT, LANES_SINGLE, LANES_DOUBLE, LANES };

static inline bool one_in(uint64_t *stream, uint64_t odds) {
    return random_below(stream, odds) == 0;
}

// Interesting in its low `bits`.
uint64_t edge_integer(uint64_t *stream, unsigned bits);

void edge_vector(uint64_t *stream, enum lanes lanes, uint8_t vector[16]);
void edge_extended(uint64_t *stream, uint8_t value[10]);
void edge_decimal(uint64_t *stream, uint8_t value[10]);
uint32_t edge_mxcsr(uint64_t *stream);

// The control and status words and the tags, in a combination that the hardware can hold.
void edge_x87_environment(uint64_t *stream, struct fpu *fpu);
