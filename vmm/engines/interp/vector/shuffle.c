// Instructions that rearrange, select, widen or narrow lanes.
#include "vmm/engines/interp/vector/vector.h"

INLINE union vector interleave(const struct inputs *inputs, unsigned start) {
    union vector result;
    unsigned size = inputs->size;
    for (unsigned i = 0; i < XMM_BYTES / size / 2; i++) {
        set_lane(&result, size, 2 * i, lane(&inputs->first, size, start + i));
        set_lane(&result, size, 2 * i + 1, lane(&inputs->second, size, start + i));
    }
    return result;
}

INLINE union vector interleave_low(const struct inputs *inputs) {
    return interleave(inputs, 0);
}

INLINE union vector interleave_high(const struct inputs *inputs) {
    return interleave(inputs, inputs->width / inputs->size / 2);
}

INLINE union vector pack(const struct inputs *inputs, int64_t lowest, int64_t highest) {
    union vector result = {0};
    unsigned narrow = inputs->size / 2;
    for (unsigned i = 0; i < inputs->width / narrow; i++) {
        int64_t value = sign_extend(joined_lane(inputs, i), inputs->size);
        set_lane(&result, narrow, i, clamp(value, lowest, highest));
    }
    return result;
}

INLINE union vector pack_signed(const struct inputs *inputs) {
    int64_t limit = (int64_t)sign_bit(inputs->size / 2);
    return pack(inputs, -limit, limit - 1);
}

INLINE union vector pack_unsigned(const struct inputs *inputs) {
    return pack(inputs, 0, (int64_t)size_mask(inputs->size / 2));
}

enum extension { ZERO_EXTEND, SIGN_EXTEND };

INLINE void widen(struct interp *cpu, const struct instruction *instruction,
                  enum extension extension, unsigned from, unsigned to) {
    union vector source = get_source(cpu, instruction), result;
    for (unsigned i = 0; i < XMM_BYTES / to; i++) {
        uint64_t value = lane(&source, from, i);
        set_lane(&result, to, i,
                 extension == SIGN_EXTEND ? (uint64_t)sign_extend(value, from) : value);
    }
    put_destination(cpu, instruction, result);
}

INLINE union vector shuffle_bytes(const struct inputs *inputs) {
    union vector result;
    for (unsigned i = 0; i < XMM_BYTES; i++) {
        int8_t choice = inputs->second.s8[i];
        result.u8[i] = choice < 0 ? 0 : inputs->first.u8[choice & (inputs->width - 1)];
    }
    return result;
}

// The choice of a double is in the second bit of its lane.
INLINE union vector shuffle_lanes(const struct inputs *inputs) {
    union vector result;
    const unsigned size = inputs->size;
    for (unsigned i = 0; i < XMM_BYTES / size; i++)
        set_lane(&result, size, i,
                 lane(&inputs->first, size, lane(&inputs->second, size, i) % 4 / (size / 4)));
    return result;
}

// The immediate has two bits for each of four lanes.
INLINE unsigned chosen_lane(const struct inputs *inputs, unsigned i) {
    return inputs->immediate >> 2 * i & 3;
}

INLINE union vector shuffle_four(const struct inputs *inputs, unsigned start) {
    union vector result = inputs->second;
    for (unsigned i = 0; i < 4; i++)
        set_lane(&result, inputs->size, start + i,
                 lane(&inputs->second, inputs->size, start + chosen_lane(inputs, i)));
    return result;
}

INLINE union vector shuffle_low(const struct inputs *inputs) {
    return shuffle_four(inputs, 0);
}

INLINE union vector shuffle_high(const struct inputs *inputs) {
    return shuffle_four(inputs, 4);
}

INLINE union vector shuffle_singles(const struct inputs *inputs) {
    const uint32_t *a = inputs->first.u32, *b = inputs->second.u32;
    return (union vector){.u32 = {a[chosen_lane(inputs, 0)], a[chosen_lane(inputs, 1)],
                                  b[chosen_lane(inputs, 2)], b[chosen_lane(inputs, 3)]}};
}

INLINE union vector shuffle_doubles(const struct inputs *inputs) {
    return (union vector){
        {inputs->first.u64[inputs->immediate & 1], inputs->second.u64[inputs->immediate >> 1 & 1]}};
}

INLINE void duplicate(struct interp *cpu, const struct instruction *instruction, unsigned size,
                      unsigned parity) {
    union vector source = get_source(cpu, instruction), result;
    for (unsigned i = 0; i < XMM_BYTES / size; i++)
        set_lane(&result, size, i, lane(&source, size, i / 2 * 2 + parity));
    put_destination(cpu, instruction, result);
}

INLINE union vector shift_bytes_left(const struct inputs *inputs) {
    union vector result = {0};
    if (inputs->immediate < XMM_BYTES)
        memcpy(result.u8 + inputs->immediate, inputs->first.u8, XMM_BYTES - inputs->immediate);
    return result;
}

INLINE union vector shift_bytes_right(const struct inputs *inputs) {
    union vector result = {0};
    if (inputs->immediate < XMM_BYTES)
        memcpy(result.u8, inputs->first.u8 + inputs->immediate, XMM_BYTES - inputs->immediate);
    return result;
}

// A window on the source, then the destination, then zeros.
INLINE union vector align_bytes(const struct inputs *inputs) {
    uint8_t row[3 * XMM_BYTES] = {0};
    union vector result = {0};
    memcpy(row, &inputs->second, XMM_BYTES);
    memcpy(row + inputs->width, &inputs->first, XMM_BYTES);
    if (inputs->immediate < 2 * XMM_BYTES)
        memcpy(&result, row + inputs->immediate, XMM_BYTES);
    return result;
}

INLINE union vector blend(const struct inputs *inputs) {
    union vector result = inputs->first;
    for (unsigned i = 0; i < XMM_BYTES / inputs->size; i++)
        if (inputs->immediate >> i & 1)
            set_lane(&result, inputs->size, i, lane(&inputs->second, inputs->size, i));
    return result;
}

INLINE void blend_by_xmm0(struct interp *cpu, const struct instruction *instruction,
                          unsigned size) {
    union vector source = get_source(cpu, instruction), result = get_destination(cpu, instruction);
    union vector mask = get_xmm(cpu, 0);
    for (unsigned i = 0; i < XMM_BYTES / size; i++)
        if (signed_lane(&mask, size, i) < 0)
            set_lane(&result, size, i, lane(&source, size, i));
    put_destination(cpu, instruction, result);
}

VECTOR_HANDLER(punpcklbw, combine, interleave_low, 1)
VECTOR_HANDLER(punpcklwd, combine, interleave_low, 2)
VECTOR_HANDLER(punpckldq, combine, interleave_low, 4)
VECTOR_HANDLER(punpcklqdq, combine, interleave_low, 8)
VECTOR_HANDLER(punpckhbw, combine, interleave_high, 1)
VECTOR_HANDLER(punpckhwd, combine, interleave_high, 2)
VECTOR_HANDLER(punpckhdq, combine, interleave_high, 4)
VECTOR_HANDLER(punpckhqdq, combine, interleave_high, 8)
VECTOR_HANDLER(packsswb, combine, pack_signed, 2)
VECTOR_HANDLER(packssdw, combine, pack_signed, 4)
VECTOR_HANDLER(packuswb, combine, pack_unsigned, 2)
VECTOR_HANDLER(packusdw, combine, pack_unsigned, 4)
VECTOR_HANDLER(pmovsxbw, widen, SIGN_EXTEND, 1, 2)
VECTOR_HANDLER(pmovsxbd, widen, SIGN_EXTEND, 1, 4)
VECTOR_HANDLER(pmovsxbq, widen, SIGN_EXTEND, 1, 8)
VECTOR_HANDLER(pmovsxwd, widen, SIGN_EXTEND, 2, 4)
VECTOR_HANDLER(pmovsxwq, widen, SIGN_EXTEND, 2, 8)
VECTOR_HANDLER(pmovsxdq, widen, SIGN_EXTEND, 4, 8)
VECTOR_HANDLER(pmovzxbw, widen, ZERO_EXTEND, 1, 2)
VECTOR_HANDLER(pmovzxbd, widen, ZERO_EXTEND, 1, 4)
VECTOR_HANDLER(pmovzxbq, widen, ZERO_EXTEND, 1, 8)
VECTOR_HANDLER(pmovzxwd, widen, ZERO_EXTEND, 2, 4)
VECTOR_HANDLER(pmovzxwq, widen, ZERO_EXTEND, 2, 8)
VECTOR_HANDLER(pmovzxdq, widen, ZERO_EXTEND, 4, 8)
VECTOR_HANDLER(pshufb, combine, shuffle_bytes, 1)
VECTOR_HANDLER(vpermilps, combine, shuffle_lanes, 4)
VECTOR_HANDLER(vpermilpd, combine, shuffle_lanes, 8)
VECTOR_HANDLER(pshuflw, combine, shuffle_low, 2)
VECTOR_HANDLER(pshufhw, combine, shuffle_high, 2)
VECTOR_HANDLER(pshufd, combine, shuffle_low, 4)
VECTOR_HANDLER(shufps, combine, shuffle_singles, 4)
VECTOR_HANDLER(shufpd, combine, shuffle_doubles, 8)
VECTOR_HANDLER(movsldup, duplicate, 4, 0)
VECTOR_HANDLER(movshdup, duplicate, 4, 1)
VECTOR_HANDLER(movddup, duplicate, 8, 0)
VECTOR_HANDLER(pslldq, combine, shift_bytes_left, 1)
VECTOR_HANDLER(psrldq, combine, shift_bytes_right, 1)
VECTOR_HANDLER(palignr, combine, align_bytes, 1)
VECTOR_HANDLER(pblendw, combine, blend, 2)
VECTOR_HANDLER(blendps, combine, blend, 4)
VECTOR_HANDLER(blendpd, combine, blend, 8)
VECTOR_HANDLER(pblendvb, blend_by_xmm0, 1)
VECTOR_HANDLER(blendvps, blend_by_xmm0, 4)
VECTOR_HANDLER(blendvpd, blend_by_xmm0, 8)

const struct vector_entry vector_shuffles[] = {
    {ZYDIS_MNEMONIC_VPERMILPS, vpermilps}, {ZYDIS_MNEMONIC_VPERMILPD, vpermilpd},
    {ZYDIS_MNEMONIC_PUNPCKLBW, punpcklbw}, {ZYDIS_MNEMONIC_PUNPCKLWD, punpcklwd},
    {ZYDIS_MNEMONIC_PUNPCKLDQ, punpckldq}, {ZYDIS_MNEMONIC_PUNPCKLQDQ, punpcklqdq},
    {ZYDIS_MNEMONIC_PUNPCKHBW, punpckhbw}, {ZYDIS_MNEMONIC_PUNPCKHWD, punpckhwd},
    {ZYDIS_MNEMONIC_PUNPCKHDQ, punpckhdq}, {ZYDIS_MNEMONIC_PUNPCKHQDQ, punpckhqdq},
    {ZYDIS_MNEMONIC_PACKSSWB, packsswb},   {ZYDIS_MNEMONIC_PACKSSDW, packssdw},
    {ZYDIS_MNEMONIC_PACKUSWB, packuswb},   {ZYDIS_MNEMONIC_PACKUSDW, packusdw},
    {ZYDIS_MNEMONIC_PMOVSXBW, pmovsxbw},   {ZYDIS_MNEMONIC_PMOVSXBD, pmovsxbd},
    {ZYDIS_MNEMONIC_PMOVSXBQ, pmovsxbq},   {ZYDIS_MNEMONIC_PMOVSXWD, pmovsxwd},
    {ZYDIS_MNEMONIC_PMOVSXWQ, pmovsxwq},   {ZYDIS_MNEMONIC_PMOVSXDQ, pmovsxdq},
    {ZYDIS_MNEMONIC_PMOVZXBW, pmovzxbw},   {ZYDIS_MNEMONIC_PMOVZXBD, pmovzxbd},
    {ZYDIS_MNEMONIC_PMOVZXBQ, pmovzxbq},   {ZYDIS_MNEMONIC_PMOVZXWD, pmovzxwd},
    {ZYDIS_MNEMONIC_PMOVZXWQ, pmovzxwq},   {ZYDIS_MNEMONIC_PMOVZXDQ, pmovzxdq},
    {ZYDIS_MNEMONIC_PSHUFB, pshufb},       {ZYDIS_MNEMONIC_PSHUFLW, pshuflw},
    {ZYDIS_MNEMONIC_PSHUFHW, pshufhw},     {ZYDIS_MNEMONIC_PSHUFD, pshufd},
    {ZYDIS_MNEMONIC_SHUFPS, shufps},       {ZYDIS_MNEMONIC_SHUFPD, shufpd},
    {ZYDIS_MNEMONIC_MOVSLDUP, movsldup},   {ZYDIS_MNEMONIC_MOVSHDUP, movshdup},
    {ZYDIS_MNEMONIC_MOVDDUP, movddup},     {ZYDIS_MNEMONIC_PSLLDQ, pslldq},
    {ZYDIS_MNEMONIC_PSRLDQ, psrldq},       {ZYDIS_MNEMONIC_PALIGNR, palignr},
    {ZYDIS_MNEMONIC_PBLENDW, pblendw},     {ZYDIS_MNEMONIC_BLENDPS, blendps},
    {ZYDIS_MNEMONIC_BLENDPD, blendpd},     {ZYDIS_MNEMONIC_PBLENDVB, pblendvb},
    {ZYDIS_MNEMONIC_BLENDVPS, blendvps},   {ZYDIS_MNEMONIC_BLENDVPD, blendvpd},
    {ZYDIS_MNEMONIC_PSHUFW, pshuflw},      {ZYDIS_MNEMONIC_UNPCKLPS, punpckldq},
    {ZYDIS_MNEMONIC_UNPCKLPD, punpcklqdq}, {ZYDIS_MNEMONIC_UNPCKHPS, punpckhdq},
    {ZYDIS_MNEMONIC_UNPCKHPD, punpckhqdq}, {0},
};
