#include "t/differential/undefined.h"

#include <math.h>

enum { C0 = 1 << 8, C1 = 1 << 9, C2 = 1 << 10, C3 = 1 << 14, CONDITIONS = C0 | C1 | C2 | C3 };
enum { UNDERFLOW = 1 << 4, INEXACT = 1 << 5, UNMASKED = 1 << 7, TOP = 7 << 11 };

#define UPPER_HALF UINT64_C(0xffffffff00000000)

struct judgement {
    const struct trial *trial;
    const struct decoded *decoded;
    const struct snapshot *native;
    struct snapshot *interpreted;
};

#define FORGIVE_BITS(judgement, member, bits) \
    ((judgement)->interpreted->member ^= \
     ((judgement)->interpreted->member ^ (judgement)->native->member) & (bits))

#define FORGIVE(judgement, member) \
    memcpy(&(judgement)->interpreted->member, &(judgement)->native->member, \
           sizeof(judgement)->native->member)

static void forgive_destination(const struct judgement *judgement, uint64_t bits) {
    const ZydisDecodedOperand *operand = &judgement->decoded->operands[0];
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        FORGIVE_BITS(judgement, gpr[gpr_index(operand->reg.value)], bits);
        return;
    }
    uint64_t offset = operand_address(judgement->trial, operand) - DATA_START;
    for (unsigned i = 0; i < operand->size / 8; i++)
        FORGIVE(judgement, data[offset + i]);
}

// Zydis does not say how the flags of a shift depend on its count.
static void forgive_shift(const struct judgement *judgement) {
    const struct decoded *decoded = judgement->decoded;
    bool is_double = IS(decoded, M(SHLD), M(SHRD));
    unsigned bits = decoded->operands[0].size;
    unsigned count = operand_value(judgement->trial, &decoded->operands[is_double ? 2 : 1]) &
                     (bits == 64 ? 63 : 31);
    if (count > 1)
        FORGIVE_BITS(judgement, flags, FLAG_OF);
    if (count > 0 && decoded->info.meta.category == ZYDIS_CATEGORY_SHIFT)
        FORGIVE_BITS(judgement, flags, FLAG_AF);
    if (count >= bits && IS(decoded, M(SHL), M(SHR)))
        FORGIVE_BITS(judgement, flags, FLAG_CF);
    if (count > bits && is_double) {
        FORGIVE_BITS(judgement, flags, FLAGS_STATUS);
        forgive_destination(judgement, UINT16_MAX);
    }
}

static void forgive_integer(const struct judgement *judgement) {
    const struct decoded *decoded = judgement->decoded;
    const ZydisDecodedInstruction *info = &decoded->info;
    if (info->meta.category == ZYDIS_CATEGORY_SHIFT || info->meta.category == ZYDIS_CATEGORY_ROTATE)
        forgive_shift(judgement);
    else
        FORGIVE_BITS(judgement, flags, info->cpu_flags->undefined);
    if (IS(decoded, M(BSWAP)) && info->operand_width == 16)
        forgive_destination(judgement, UINT16_MAX);
    // With a source of zero both vendors keep the destination, but some clear its upper half.
    if (IS(decoded, M(BSF), M(BSR)) && info->operand_width == 32 &&
        judgement->native->flags & FLAG_ZF)
        forgive_destination(judgement, UPPER_HALF);
}

// Vendors differ in whether they write the 32-bit registers before the first repetition ends.
static void forgive_string(const struct judgement *judgement) {
    if (judgement->decoded->info.address_width != 32 ||
        (uint32_t)judgement->native->gpr[RCX] != (uint32_t)judgement->trial->before.gpr[RCX])
        return;
    FORGIVE_BITS(judgement, gpr[RCX], UPPER_HALF);
    FORGIVE_BITS(judgement, gpr[RSI], UPPER_HALF);
    FORGIVE_BITS(judgement, gpr[RDI], UPPER_HALF);
}

static float single_at(const uint8_t *bytes) {
    float value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static double double_at(const uint8_t *bytes) {
    double value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static long double extended_at(const uint8_t *bytes) {
    long double value = 0;
    memcpy(&value, bytes, 10);
    return value;
}

// Each may be 1.5 * 2^-12 from the truth, and one that is that near to underflow may be zero.
static bool are_close_estimates(const uint8_t *first, const uint8_t *second) {
    const double bound = 3.001 / 4096;
    double a = single_at(first), b = single_at(second);
    if (!isfinite(a) || !isfinite(b) || !signbit(a) != !signbit(b))
        return false;
    return a == 0 || b == 0 ? fabs(a + b) >= 0x1p-126 && fabs(a + b) <= 0x1p-126 * (1 + bound)
                            : fabs(a - b) <= fabs(a) * bound;
}

static bool are_single_nans(const uint8_t *first, const uint8_t *second) {
    return isnan(single_at(first)) && isnan(single_at(second));
}

static bool are_double_nans(const uint8_t *first, const uint8_t *second) {
    return isnan(double_at(first)) && isnan(double_at(second));
}

static void forgive_lanes(const struct judgement *judgement, unsigned count, unsigned size,
                          bool (*are_alike)(const uint8_t *, const uint8_t *)) {
    unsigned number = (uint8_t)ZydisRegisterGetId(judgement->decoded->operands[0].reg.value);
    const bool is_long = judgement->decoded->operands[0].size == 256;
    for (unsigned half = 0; half <= is_long; half++) {
        const uint8_t *native =
            (half ? judgement->native->ymm_high : judgement->native->fpu.xmm)[number];
        uint8_t *interpreted =
            (half ? judgement->interpreted->ymm_high : judgement->interpreted->fpu.xmm)[number];
        for (unsigned at = 0; at < count * size; at += size)
            if (are_alike(native + at, interpreted + at))
                memcpy(interpreted + at, native + at, size);
    }
}

// Which of several NaNs a dot product passes on is the implementation's choice.
static void forgive_vector(const struct judgement *judgement) {
    if (IS(judgement->decoded, M(RCPPS), M(RSQRTPS), M(VRCPPS), M(VRSQRTPS)))
        forgive_lanes(judgement, 4, 4, are_close_estimates);
    else if (IS(judgement->decoded, M(RCPSS), M(RSQRTSS), M(VRCPSS), M(VRSQRTSS)))
        forgive_lanes(judgement, 1, 4, are_close_estimates);
    else if (IS(judgement->decoded, M(DPPS), M(VDPPS)))
        forgive_lanes(judgement, 4, 4, are_single_nans);
    else if (IS(judgement->decoded, M(DPPD), M(VDPPD)))
        forgive_lanes(judgement, 2, 8, are_double_nans);
}

static bool is_outside_domain(const struct judgement *judgement) {
    long double magnitude = fabsl(extended_at(judgement->trial->before.fpu.st[0]));
    if (IS(judgement->decoded, M(F2XM1)))
        return magnitude > 1 && isfinite(magnitude);
    return IS(judgement->decoded, M(FYL2XP1)) && magnitude > 1 - M_SQRT1_2;
}

static void forgive_transcendental(const struct judgement *judgement) {
    unsigned results = IS(judgement->decoded, M(FSINCOS), M(FPTAN)) ? 2 : 1;
    if (is_outside_domain(judgement))
        FORGIVE(judgement, fpu);
    FORGIVE_BITS(judgement, fpu.status, C1 | INEXACT | UNDERFLOW);
    for (unsigned i = 0; i < results; i++) {
        long double native = extended_at(judgement->native->fpu.st[i]);
        long double interpreted = extended_at(judgement->interpreted->fpu.st[i]);
        if (native != interpreted && nextafterl(interpreted, native) == native)
            FORGIVE(judgement, fpu.st[i]);
    }
}

static void forgive_x87(const struct judgement *judgement) {
    const struct decoded *decoded = judgement->decoded;
    unsigned undefined = decoded->info.fpu_flags->undefined;
    FORGIVE_BITS(judgement, fpu.status, (undefined & 7) << 8 | (undefined & 8) << 11);
    if (is_transcendental(decoded))
        forgive_transcendental(judgement);
    // How far a partial remainder gets is the implementation's choice.
    if (IS(decoded, M(FPREM), M(FPREM1)) && judgement->native->fpu.status & C2) {
        FORGIVE(judgement, fpu.st[0]);
        FORGIVE_BITS(judgement, fpu.status, CONDITIONS & ~C2);
    }
}

static unsigned largest_memory_operand(const struct decoded *decoded) {
    unsigned bits = 0;
    for (unsigned i = 0; i < decoded->info.operand_count; i++)
        if (decoded->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            bits = max64(bits, decoded->operands[i].size);
    return bits / 8;
}

static void forgive_kind_of_fault(const struct judgement *judgement) {
    const struct decoded *decoded = judgement->decoded;
    // These can have two reasons to fault, which may be checked in either order.
    if (IS(decoded, M(CALL), M(PUSH), M(POP)) ||
        (is_string(decoded) && IS(decoded, M(CMPSB), M(CMPSW), M(CMPSD), M(CMPSQ)))) {
        FORGIVE(judgement, vector);
        FORGIVE(judgement, fault_address);
        FORGIVE(judgement, fault_access);
    }
}

static bool stores_mmx_register(const struct decoded *decoded) {
    return IS(decoded, M(MOVD), M(MOVQ), M(MOVNTQ)) &&
           decoded->operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
           ZydisRegisterGetClass(decoded->operands[1].reg.value) == ZYDIS_REGCLASS_MMX;
}

static void forgive_fault(const struct judgement *judgement) {
    const struct decoded *decoded = judgement->decoded;
    bool is_in_pieces = largest_memory_operand(decoded) > 8 || IS(decoded, M(ENTER));
    if (is_in_pieces && judgement->interpreted->vector == VECTOR_PAGE_FAULT)
        FORGIVE_BITS(judgement, fault_address, PAGE_BYTES - 1);
    if (largest_memory_operand(decoded) == 10 || IS(decoded, M(ENTER), M(CALL)))
        FORGIVE(judgement, data); // the earlier pieces may have been stored
    if (decoded->info.meta.isa_set == ZYDIS_ISA_SET_AVX2GATHER) { // Some lanes may be done.
        FORGIVE(judgement, fpu.xmm);
        FORGIVE(judgement, ymm_high);
    }
    // Intel has already turned the x87 stack when such a store faults.
    if (stores_mmx_register(decoded)) {
        FORGIVE_BITS(judgement, fpu.status, TOP);
        FORGIVE(judgement, fpu.st);
    }
    // Intel restores the flags when a repeated comparison faults; AMD does not.
    if (is_repeated(decoded) || judgement->native->vector == VECTOR_DIVIDE)
        FORGIVE_BITS(judgement, flags, FLAGS_STATUS);
}

// An unmasked x87 exception calls a store off. AMD has checked its address by then; Intel has not.
static bool faults_on_abandoned_store(const struct judgement *judgement) {
    const ZydisDecodedOperand *operand = &judgement->decoded->operands[0];
    int vector = judgement->native->vector;
    bool is_bad_address =
        vector == VECTOR_PAGE_FAULT || vector == VECTOR_PROTECTION || vector == VECTOR_STACK;
    return is_bad_address && judgement->interpreted->vector == NO_EXCEPTION &&
           operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           operand->actions & ZYDIS_OPERAND_ACTION_WRITE &&
           judgement->interpreted->fpu.status & ~judgement->trial->before.fpu.status & UNMASKED;
}

// Intel wants the operand aligned, as the model does. AMD does not.
static bool is_unaligned_sha(const struct judgement *judgement) {
    const ZydisDecodedOperand *operand = &judgement->decoded->operands[1];
    return judgement->decoded->info.meta.isa_set == ZYDIS_ISA_SET_SHA &&
           operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           operand_address(judgement->trial, operand) % 16 &&
           judgement->interpreted->vector == VECTOR_PROTECTION;
}

void forgive_undefined(const struct trial *trial, const struct snapshot *native,
                       struct snapshot *interpreted) {
    const struct judgement judgement = {trial, &trial->decoded, native, interpreted};
    FORGIVE_BITS(&judgement, flags, FLAG_RF); // a signal's frame shows it set after any fault
    if (is_repeated(&trial->decoded))
        forgive_string(&judgement);
    if (faults_on_abandoned_store(&judgement) || is_unaligned_sha(&judgement)) {
        *interpreted = *native;
    } else if (native->vector != NO_EXCEPTION && interpreted->vector != NO_EXCEPTION) {
        forgive_kind_of_fault(&judgement);
        forgive_fault(&judgement);
    } else if (native->vector == NO_EXCEPTION) {
        forgive_integer(&judgement);
        forgive_vector(&judgement);
        forgive_x87(&judgement);
    }
}
