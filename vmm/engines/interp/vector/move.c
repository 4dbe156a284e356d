// Moves of whole vectors, of halves and of single lanes. Non-temporal hints mean nothing here.
#include "vmm/engines/interp/vector/vector.h"

#include <emmintrin.h>

INLINE void copy_register(struct interp *cpu, const struct instruction *instruction) {
    set_xmm(cpu, instruction->operands[0].index, get_xmm(cpu, instruction->operands[1].index));
}

INLINE void load_whole(struct interp *cpu, const struct instruction *instruction,
                       enum alignment alignment) {
    union vector value = load_vector(cpu, vector_address(cpu, instruction, alignment));
    set_xmm(cpu, instruction->operands[0].index, value);
}

INLINE void store_whole(struct interp *cpu, const struct instruction *instruction,
                        enum alignment alignment) {
    union vector value = get_xmm(cpu, instruction->operands[1].index);
    store_vector(cpu, vector_address(cpu, instruction, alignment), value);
}

// Clears the rest of the register.
INLINE void load_low(struct interp *cpu, const struct instruction *instruction, unsigned kind,
                     unsigned size) {
    uint64_t value = get_as(cpu, instruction, 1, kind, size, RIGHT_READ);
    set_xmm(cpu, instruction->operands[0].index, (union vector){{value, 0}});
}

INLINE void store_low(struct interp *cpu, const struct instruction *instruction, unsigned kind,
                      unsigned size) {
    put_as(cpu, instruction, 0, kind, size, get_xmm(cpu, instruction->operands[1].index).bits[0]);
}

INLINE void move_low(struct interp *cpu, const struct instruction *instruction, unsigned size) {
    uint64_t value = get_source(cpu, instruction).bits[0] & size_mask(size);
    put_destination(cpu, instruction, (union vector){{value, 0}});
}

INLINE union vector merge_low(const struct inputs *inputs) {
    return with_low_lane(inputs->first, inputs->size, inputs->second.bits[0]);
}

INLINE union vector high_to_low(const struct inputs *inputs) {
    return (union vector){{inputs->second.bits[1], inputs->first.bits[1]}};
}

INLINE union vector low_to_high(const struct inputs *inputs) {
    return (union vector){{inputs->first.bits[0], inputs->second.bits[0]}};
}

INLINE void store_high(struct interp *cpu, const struct instruction *instruction) {
    store(cpu, address_of(cpu, instruction), 8, get_register(cpu, instruction, 1).bits[1]);
}

INLINE union vector insert_lane(const struct inputs *inputs) {
    union vector result = inputs->first;
    unsigned i = inputs->immediate & (inputs->width / inputs->size - 1);
    set_lane(&result, inputs->size, i, inputs->second.bits[0]);
    return result;
}

INLINE void extract_lane(struct interp *cpu, const struct instruction *instruction, unsigned size) {
    union vector source = get_register(cpu, instruction, 1);
    unsigned width = instruction->operands[1].kind == OPERAND_MMX ? MMX_BYTES : XMM_BYTES;
    unsigned i = instruction->immediate & (width / size - 1);
    vector_put_narrow(cpu, instruction, lane(&source, size, i));
}

// The immediate holds the source's lane, the destination's lane, and a mask of lanes to clear.
INLINE void insert_single(struct interp *cpu, const struct instruction *instruction) {
    union vector source = get_source(cpu, instruction), result = get_destination(cpu, instruction);
    uint8_t control = instruction->immediate;
    unsigned from = instruction->operands[1].kind == OPERAND_MEMORY ? 0 : control >> 6;
    result.u32[control >> 4 & 3] = source.u32[from];
    for (unsigned i = 0; i < 4; i++)
        if (control >> i & 1)
            result.u32[i] = 0;
    put_destination(cpu, instruction, result);
}

// String functions live on this one, so it uses the host's SSE2.
INLINE void gather_signs(struct interp *cpu, const struct instruction *instruction, unsigned size) {
    vector_bits bits = get_register(cpu, instruction, 1).bits;
    cpu->gpr[instruction->operands[0].index] = size == 1   ? _mm_movemask_epi8((__m128i)bits)
                                               : size == 4 ? _mm_movemask_ps((__m128)bits)
                                                           : _mm_movemask_pd((__m128d)bits);
}

// Whether a byte that is not stored can fault is left to the implementation. Here it can.
INLINE void store_masked(struct interp *cpu, const struct instruction *instruction,
                         unsigned width) {
    union vector value = get_register(cpu, instruction, 0);
    union vector mask = get_register(cpu, instruction, 1);
    uint64_t address = address_of(cpu, instruction);
    check_access(cpu, address, width, RIGHT_WRITE);
    for (unsigned i = 0; i < width; i++)
        if (mask.s8[i] < 0)
            store(cpu, address + i, 1, value.u8[i]);
}

// MOVNTI is an integer instruction, and works with the vector unit off.
static void movnti(struct interp *cpu, const struct instruction *instruction) {
    put_operand(cpu, instruction, 0, get_operand(cpu, instruction, 1));
}

// All its work is done around it, as for any MMX instruction.
static void emms(struct interp *cpu, const struct instruction *instruction) {
    (void)cpu, (void)instruction;
}

VECTOR_HANDLER(copy_whole, copy_register)
VECTOR_HANDLER(load_aligned, load_whole, ALIGNED)
VECTOR_HANDLER(load_unaligned, load_whole, UNALIGNED)
VECTOR_HANDLER(store_aligned, store_whole, ALIGNED)
VECTOR_HANDLER(store_unaligned, store_whole, UNALIGNED)
VECTOR_HANDLER(load_32, load_low, OPERAND_MEMORY, 4)
VECTOR_HANDLER(load_64, load_low, OPERAND_MEMORY, 8)
VECTOR_HANDLER(store_32, store_low, OPERAND_MEMORY, 4)
VECTOR_HANDLER(store_64, store_low, OPERAND_MEMORY, 8)
VECTOR_HANDLER(from_gpr_32, load_low, OPERAND_GPR, 4)
VECTOR_HANDLER(from_gpr_64, load_low, OPERAND_GPR, 8)
VECTOR_HANDLER(to_gpr_32, store_low, OPERAND_GPR, 4)
VECTOR_HANDLER(to_gpr_64, store_low, OPERAND_GPR, 8)
VECTOR_HANDLER(movd, move_low, 4)
VECTOR_HANDLER(movq, move_low, 8)
VECTOR_HANDLER(merge_32, combine, merge_low, 4)
VECTOR_HANDLER(merge_64, combine, merge_low, 8)
VECTOR_HANDLER(movhlps, combine, high_to_low, 8)
VECTOR_HANDLER(movlhps, combine, low_to_high, 8)
VECTOR_HANDLER(store_high_64, store_high)
VECTOR_HANDLER(pinsrb, combine, insert_lane, 1)
VECTOR_HANDLER(pinsrw, combine, insert_lane, 2)
VECTOR_HANDLER(pinsrd, combine, insert_lane, 4)
VECTOR_HANDLER(pinsrq, combine, insert_lane, 8)
VECTOR_HANDLER(pextrb, extract_lane, 1)
VECTOR_HANDLER(pextrw, extract_lane, 2)
VECTOR_HANDLER(pextrd, extract_lane, 4)
VECTOR_HANDLER(pextrq, extract_lane, 8)
VECTOR_HANDLER(insertps, insert_single)
VECTOR_HANDLER(pmovmskb, gather_signs, 1)
VECTOR_HANDLER(movmskps, gather_signs, 4)
VECTOR_HANDLER(movmskpd, gather_signs, 8)
VECTOR_HANDLER(maskmovq, store_masked, MMX_BYTES)
VECTOR_HANDLER(maskmovdqu, store_masked, XMM_BYTES)

// A move has a handler for each direction. NULL stands for the one in `vector_moves`.
struct directions {
    handler *load, *store, *from_gpr, *to_gpr;
};

static struct directions directions_of(ZydisMnemonic mnemonic) {
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_MOVAPS:
    case ZYDIS_MNEMONIC_MOVAPD:
    case ZYDIS_MNEMONIC_MOVDQA:
        return (struct directions){.load = load_aligned, .store = store_aligned};
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_MOVUPD:
    case ZYDIS_MNEMONIC_MOVDQU:
        return (struct directions){.load = load_unaligned, .store = store_unaligned};
    case ZYDIS_MNEMONIC_MOVD:
    case ZYDIS_MNEMONIC_MOVSS:
        return (struct directions){load_32, store_32, from_gpr_32, to_gpr_32};
    case ZYDIS_MNEMONIC_MOVQ:
    case ZYDIS_MNEMONIC_MOVSD:
        return (struct directions){load_64, store_64, from_gpr_64, to_gpr_64};
    case ZYDIS_MNEMONIC_MOVLPS:
    case ZYDIS_MNEMONIC_MOVLPD:
        return (struct directions){.store = store_64};
    case ZYDIS_MNEMONIC_MOVHPS:
    case ZYDIS_MNEMONIC_MOVHPD:
        return (struct directions){.store = store_high_64};
    default:
        return (struct directions){0};
    }
}

handler *vector_direct_move(const struct instruction *instruction) {
    struct directions directions = directions_of(instruction->mnemonic);
    unsigned to = instruction->operands[0].kind, from = instruction->operands[1].kind;
    return from == OPERAND_MEMORY ? directions.load
           : to == OPERAND_MEMORY ? directions.store
           : from == OPERAND_GPR  ? directions.from_gpr
           : to == OPERAND_GPR    ? directions.to_gpr
                                  : NULL;
}

const struct vector_entry vector_moves[] = {
    {ZYDIS_MNEMONIC_MOVAPS, copy_whole},
    {ZYDIS_MNEMONIC_MOVAPD, copy_whole},
    {ZYDIS_MNEMONIC_MOVDQA, copy_whole},
    {ZYDIS_MNEMONIC_MOVUPS, copy_whole},
    {ZYDIS_MNEMONIC_MOVUPD, copy_whole},
    {ZYDIS_MNEMONIC_MOVDQU, copy_whole},
    {ZYDIS_MNEMONIC_LDDQU, load_unaligned},
    {ZYDIS_MNEMONIC_MOVNTDQA, load_aligned},
    {ZYDIS_MNEMONIC_MOVNTDQ, store_aligned},
    {ZYDIS_MNEMONIC_MOVNTPS, store_aligned},
    {ZYDIS_MNEMONIC_MOVNTPD, store_aligned},
    {ZYDIS_MNEMONIC_MOVD, movd},
    {ZYDIS_MNEMONIC_MOVQ, movq},
    {ZYDIS_MNEMONIC_MOVNTQ, movq},
    {ZYDIS_MNEMONIC_MOVQ2DQ, movq},
    {ZYDIS_MNEMONIC_MOVDQ2Q, movq},
    {ZYDIS_MNEMONIC_MOVSS, merge_32},
    {ZYDIS_MNEMONIC_MOVSD, merge_64},
    {ZYDIS_MNEMONIC_MOVLPS, merge_64},
    {ZYDIS_MNEMONIC_MOVLPD, merge_64},
    {ZYDIS_MNEMONIC_MOVHPS, movlhps},
    {ZYDIS_MNEMONIC_MOVHPD, movlhps},
    {ZYDIS_MNEMONIC_MOVLHPS, movlhps},
    {ZYDIS_MNEMONIC_MOVHLPS, movhlps},
    {ZYDIS_MNEMONIC_PINSRB, pinsrb},
    {ZYDIS_MNEMONIC_PINSRW, pinsrw},
    {ZYDIS_MNEMONIC_PINSRD, pinsrd},
    {ZYDIS_MNEMONIC_PINSRQ, pinsrq},
    {ZYDIS_MNEMONIC_PEXTRB, pextrb},
    {ZYDIS_MNEMONIC_PEXTRW, pextrw},
    {ZYDIS_MNEMONIC_PEXTRD, pextrd},
    {ZYDIS_MNEMONIC_PEXTRQ, pextrq},
    {ZYDIS_MNEMONIC_EXTRACTPS, pextrd},
    {ZYDIS_MNEMONIC_INSERTPS, insertps},
    {ZYDIS_MNEMONIC_PMOVMSKB, pmovmskb},
    {ZYDIS_MNEMONIC_MOVMSKPS, movmskps},
    {ZYDIS_MNEMONIC_MOVMSKPD, movmskpd},
    {ZYDIS_MNEMONIC_MASKMOVQ, maskmovq},
    {ZYDIS_MNEMONIC_MASKMOVDQU, maskmovdqu},
    {ZYDIS_MNEMONIC_MOVNTI, movnti},
    {ZYDIS_MNEMONIC_EMMS, emms},
    {0},
};
