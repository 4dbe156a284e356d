// Shifts, and integer instructions that combine neighbouring lanes.
#include "vmm/engines/interp/vector/vector.h"

#include <stdlib.h>

// A shift's count is the whole low half of its source, and is not taken modulo the lane's width.
INLINE union vector shift_left(const struct inputs *inputs) {
    union vector result = {0};
    uint64_t count = inputs->second.bits[0];
    if (count / 8 < inputs->size)
        for (unsigned i = 0; i < XMM_BYTES / inputs->size; i++)
            set_lane(&result, inputs->size, i, lane(&inputs->first, inputs->size, i) << count);
    return result;
}

INLINE union vector shift_right(const struct inputs *inputs) {
    union vector result = {0};
    uint64_t count = inputs->second.bits[0];
    if (count / 8 < inputs->size)
        for (unsigned i = 0; i < XMM_BYTES / inputs->size; i++)
            set_lane(&result, inputs->size, i, lane(&inputs->first, inputs->size, i) >> count);
    return result;
}

INLINE union vector shift_right_signed(const struct inputs *inputs) {
    union vector result;
    unsigned size = inputs->size;
    uint64_t count = min64(inputs->second.bits[0], 8 * size - 1);
    for (unsigned i = 0; i < XMM_BYTES / size; i++)
        set_lane(&result, size, i, signed_lane(&inputs->first, size, i) >> count);
    return result;
}

enum overflow { WRAP, SATURATE };

INLINE union vector horizontal(const struct inputs *inputs, int sign, enum overflow overflow) {
    union vector result = {0};
    unsigned size = inputs->size;
    for (unsigned i = 0; i < inputs->width / size; i++) {
        int64_t sum = sign_extend(joined_lane(inputs, 2 * i), size) +
                      sign * sign_extend(joined_lane(inputs, 2 * i + 1), size);
        set_lane(&result, size, i, overflow == SATURATE ? clamp(sum, INT16_MIN, INT16_MAX) : sum);
    }
    return result;
}

INLINE union vector add_pairs(const struct inputs *inputs) {
    return horizontal(inputs, 1, WRAP);
}

INLINE union vector subtract_pairs(const struct inputs *inputs) {
    return horizontal(inputs, -1, WRAP);
}

INLINE union vector add_pairs_saturating(const struct inputs *inputs) {
    return horizontal(inputs, 1, SATURATE);
}

INLINE union vector subtract_pairs_saturating(const struct inputs *inputs) {
    return horizontal(inputs, -1, SATURATE);
}

INLINE union vector multiply_add_words(const struct inputs *inputs) {
    const int16_t *a = inputs->first.s16, *b = inputs->second.s16;
    union vector result;
    for (size_t i = 0; i < 4; i++)
        result.u32[i] = (int64_t)a[2 * i] * b[2 * i] + (int64_t)a[2 * i + 1] * b[2 * i + 1];
    return result;
}

INLINE union vector multiply_add_bytes(const struct inputs *inputs) {
    const uint8_t *a = inputs->first.u8;
    const int8_t *b = inputs->second.s8;
    union vector result;
    for (size_t i = 0; i < 8; i++) {
        int sum = a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
        result.s16[i] = (int16_t)clamp(sum, INT16_MIN, INT16_MAX);
    }
    return result;
}

INLINE unsigned distance(const uint8_t *a, const uint8_t *b, unsigned count) {
    unsigned sum = 0;
    for (unsigned i = 0; i < count; i++)
        sum += abs(a[i] - b[i]);
    return sum;
}

INLINE union vector distance_of_halves(const struct inputs *inputs) {
    const uint8_t *a = inputs->first.u8, *b = inputs->second.u8;
    return (union vector){{distance(a, b, 8), distance(a + 8, b + 8, 8)}};
}

// Slides four bytes of the source along the destination.
INLINE union vector sliding_distances(const struct inputs *inputs) {
    const uint8_t *window = inputs->first.u8 + (inputs->immediate & 4);
    const uint8_t *pattern = inputs->second.u8 + sizeof(uint32_t) * (inputs->immediate & 3);
    union vector result;
    for (unsigned i = 0; i < 8; i++)
        result.u16[i] = distance(window + i, pattern, 4);
    return result;
}

INLINE union vector minimum_and_position(const struct inputs *inputs) {
    const uint16_t *words = inputs->second.u16;
    unsigned least = 0;
    for (unsigned i = 1; i < 8; i++)
        if (words[i] < words[least])
            least = i;
    return (union vector){.u16 = {words[least], least}};
}

INLINE void test_bits(struct interp *cpu, const struct instruction *instruction) {
    vector_bits source = get_source(cpu, instruction).bits;
    vector_bits mask = get_destination(cpu, instruction).bits;
    vector_bits inside = source & mask, outside = source & ~mask;
    set_flags(cpu, FLAGS_STATUS,
              (inside[0] | inside[1] ? 0 : FLAG_ZF) | (outside[0] | outside[1] ? 0 : FLAG_CF));
}

VECTOR_HANDLER(psllw, combine, shift_left, 2)
VECTOR_HANDLER(pslld, combine, shift_left, 4)
VECTOR_HANDLER(psllq, combine, shift_left, 8)
VECTOR_HANDLER(psrlw, combine, shift_right, 2)
VECTOR_HANDLER(psrld, combine, shift_right, 4)
VECTOR_HANDLER(psrlq, combine, shift_right, 8)
VECTOR_HANDLER(psraw, combine, shift_right_signed, 2)
VECTOR_HANDLER(psrad, combine, shift_right_signed, 4)
VECTOR_HANDLER(phaddw, combine, add_pairs, 2)
VECTOR_HANDLER(phaddd, combine, add_pairs, 4)
VECTOR_HANDLER(phaddsw, combine, add_pairs_saturating, 2)
VECTOR_HANDLER(phsubw, combine, subtract_pairs, 2)
VECTOR_HANDLER(phsubd, combine, subtract_pairs, 4)
VECTOR_HANDLER(phsubsw, combine, subtract_pairs_saturating, 2)
VECTOR_HANDLER(pmaddwd, combine, multiply_add_words, 2)
VECTOR_HANDLER(pmaddubsw, combine, multiply_add_bytes, 1)
VECTOR_HANDLER(psadbw, combine, distance_of_halves, 1)
VECTOR_HANDLER(mpsadbw, combine, sliding_distances, 1)
VECTOR_HANDLER(phminposuw, combine, minimum_and_position, 2)
VECTOR_HANDLER(ptest, test_bits)

const struct vector_entry vector_integers[] = {
    {ZYDIS_MNEMONIC_PSLLW, psllw},
    {ZYDIS_MNEMONIC_PSLLD, pslld},
    {ZYDIS_MNEMONIC_PSLLQ, psllq},
    {ZYDIS_MNEMONIC_PSRLW, psrlw},
    {ZYDIS_MNEMONIC_PSRLD, psrld},
    {ZYDIS_MNEMONIC_PSRLQ, psrlq},
    {ZYDIS_MNEMONIC_PSRAW, psraw},
    {ZYDIS_MNEMONIC_PSRAD, psrad},
    {ZYDIS_MNEMONIC_PHADDW, phaddw},
    {ZYDIS_MNEMONIC_PHADDD, phaddd},
    {ZYDIS_MNEMONIC_PHADDSW, phaddsw},
    {ZYDIS_MNEMONIC_PHSUBW, phsubw},
    {ZYDIS_MNEMONIC_PHSUBD, phsubd},
    {ZYDIS_MNEMONIC_PHSUBSW, phsubsw},
    {ZYDIS_MNEMONIC_PMADDWD, pmaddwd},
    {ZYDIS_MNEMONIC_PMADDUBSW, pmaddubsw},
    {ZYDIS_MNEMONIC_PSADBW, psadbw},
    {ZYDIS_MNEMONIC_MPSADBW, mpsadbw},
    {ZYDIS_MNEMONIC_PHMINPOSUW, phminposuw},
    {ZYDIS_MNEMONIC_PTEST, ptest},
    {0},
};
