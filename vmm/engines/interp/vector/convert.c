// Conversions between integers, single precision and double precision.
#include "vmm/engines/interp/vector/number.h"

// `from` and `to` are sizes in bytes.
typedef uint64_t converter(struct calculation *calculation, unsigned from, unsigned to, uint64_t x);

INLINE uint64_t resize(struct calculation *calculation, unsigned from, unsigned to, uint64_t x) {
    if (to > from && is_ordinary(from, x))
        return calculate_in_c(RESIZE, from, 0, x);
    return calculate(calculation, RESIZE, from, 0, x);
}

INLINE uint64_t from_integer(struct calculation *calculation, unsigned from, unsigned to,
                             uint64_t x) {
    int64_t value = sign_extend(x, from), exact_limit = 2 * (int64_t)smallest_normal(to);
    if ((-exact_limit <= value && value <= exact_limit) || ignores_inexact(calculation))
        return calculate_in_c(FROM_INTEGER, to, 0, value);
    return calculate_slowly(calculation, FROM_INTEGER, to, 0, value);
}

// What does not fit becomes the most negative integer.
INLINE uint64_t to_integer_as(struct calculation *calculation, unsigned from, unsigned to,
                              uint64_t x, enum rounding rounding) {
    x = flush_operand(calculation, from, x);
    uint64_t whole = is_nan(from, x) ? x : number_round(from, x, rounding);
    uint64_t limit = power_of_two(from, 8 * (int)to - 1);
    if (magnitude(from, whole) >= limit && whole != (limit | sign_bit(from))) {
        calculation->raised |= MXCSR_INVALID;
        return sign_bit(to);
    }
    if (whole != x)
        calculation->raised |= MXCSR_INEXACT;
    return from == 4 ? (int64_t)as_float(whole) : (int64_t)as_double(whole);
}

INLINE uint64_t to_rounded(struct calculation *calculation, unsigned from, unsigned to,
                           uint64_t x) {
    return to_integer_as(calculation, from, to, x, rounding_of(calculation));
}

INLINE uint64_t to_truncated(struct calculation *calculation, unsigned from, unsigned to,
                             uint64_t x) {
    return to_integer_as(calculation, from, to, x, TOWARD_ZERO);
}

INLINE uint64_t convert_scalar(struct interp *cpu, const struct instruction *instruction,
                               converter *function, unsigned from, unsigned to) {
    uint64_t source = get_scalar_source(cpu, instruction, from);
    struct calculation calculation = begin_calculation(cpu, instruction);
    uint64_t result = function(&calculation, from, to, source);
    report_exceptions(cpu, instruction, &calculation);
    return result;
}

INLINE void scalar(struct interp *cpu, const struct instruction *instruction, converter *function,
                   unsigned from, unsigned to) {
    uint64_t result = convert_scalar(cpu, instruction, function, from, to);
    unsigned index = instruction->operands[0].index;
    set_xmm(cpu, index, with_low_lane(get_xmm(cpu, index), to, result));
}

INLINE void from_gpr(struct interp *cpu, const struct instruction *instruction, unsigned to) {
    scalar(cpu, instruction, from_integer, instruction->size, to);
}

INLINE void to_gpr(struct interp *cpu, const struct instruction *instruction, converter *function,
                   unsigned from) {
    uint64_t result = convert_scalar(cpu, instruction, function, from, instruction->size);
    set_gpr(cpu, instruction->operands[0].index, instruction->size, result);
}

// Converts `count` lanes, and leaves the rest of the result zero.
INLINE union vector convert_lanes(struct interp *cpu, const struct instruction *instruction,
                                  converter *function, unsigned from, unsigned to, unsigned count) {
    union vector source = get_source(cpu, instruction), result = {0};
    struct calculation calculation = begin_calculation(cpu, instruction);
    for (unsigned i = 0; i < count; i++)
        set_lane(&result, to, i, function(&calculation, from, to, lane(&source, from, i)));
    report_exceptions(cpu, instruction, &calculation);
    return result;
}

INLINE void packed(struct interp *cpu, const struct instruction *instruction, converter *function,
                   unsigned from, unsigned to, unsigned count) {
    put_destination(cpu, instruction, convert_lanes(cpu, instruction, function, from, to, count));
}

// CVTPI2PS alone keeps the upper half of its destination.
INLINE void pair_to_singles(struct interp *cpu, const struct instruction *instruction) {
    uint64_t pair = convert_lanes(cpu, instruction, from_integer, 4, 4, 2).bits[0];
    put_destination(cpu, instruction, with_low_lane(get_destination(cpu, instruction), 8, pair));
}

VECTOR_HANDLER(cvtss2sd, scalar, resize, 4, 8)
VECTOR_HANDLER(cvtsd2ss, scalar, resize, 8, 4)
VECTOR_HANDLER(cvtps2pd, packed, resize, 4, 8, 2)
VECTOR_HANDLER(cvtpd2ps, packed, resize, 8, 4, 2)
VECTOR_HANDLER(cvtsi2ss, from_gpr, 4)
VECTOR_HANDLER(cvtsi2sd, from_gpr, 8)
VECTOR_HANDLER(cvtdq2ps, packed, from_integer, 4, 4, 4)
VECTOR_HANDLER(cvtdq2pd, packed, from_integer, 4, 8, 2)
VECTOR_HANDLER(cvtpi2ps, pair_to_singles)
VECTOR_HANDLER(cvtss2si, to_gpr, to_rounded, 4)
VECTOR_HANDLER(cvtsd2si, to_gpr, to_rounded, 8)
VECTOR_HANDLER(cvtps2dq, packed, to_rounded, 4, 4, 4)
VECTOR_HANDLER(cvtps2pi, packed, to_rounded, 4, 4, 2)
VECTOR_HANDLER(cvtpd2dq, packed, to_rounded, 8, 4, 2)
VECTOR_HANDLER(cvttss2si, to_gpr, to_truncated, 4)
VECTOR_HANDLER(cvttsd2si, to_gpr, to_truncated, 8)
VECTOR_HANDLER(cvttps2dq, packed, to_truncated, 4, 4, 4)
VECTOR_HANDLER(cvttps2pi, packed, to_truncated, 4, 4, 2)
VECTOR_HANDLER(cvttpd2dq, packed, to_truncated, 8, 4, 2)

const struct vector_entry vector_conversions[] = {
    {ZYDIS_MNEMONIC_CVTSS2SD, cvtss2sd},
    {ZYDIS_MNEMONIC_CVTSD2SS, cvtsd2ss},
    {ZYDIS_MNEMONIC_CVTPS2PD, cvtps2pd},
    {ZYDIS_MNEMONIC_CVTPD2PS, cvtpd2ps},
    {ZYDIS_MNEMONIC_CVTSI2SS, cvtsi2ss},
    {ZYDIS_MNEMONIC_CVTSI2SD, cvtsi2sd},
    {ZYDIS_MNEMONIC_CVTDQ2PS, cvtdq2ps},
    {ZYDIS_MNEMONIC_CVTDQ2PD, cvtdq2pd},
    {ZYDIS_MNEMONIC_CVTPI2PS, cvtpi2ps},
    {ZYDIS_MNEMONIC_CVTSS2SI, cvtss2si},
    {ZYDIS_MNEMONIC_CVTSD2SI, cvtsd2si},
    {ZYDIS_MNEMONIC_CVTPS2DQ, cvtps2dq},
    {ZYDIS_MNEMONIC_CVTPS2PI, cvtps2pi},
    {ZYDIS_MNEMONIC_CVTPD2DQ, cvtpd2dq},
    {ZYDIS_MNEMONIC_CVTTSS2SI, cvttss2si},
    {ZYDIS_MNEMONIC_CVTTSD2SI, cvttsd2si},
    {ZYDIS_MNEMONIC_CVTTPS2DQ, cvttps2dq},
    {ZYDIS_MNEMONIC_CVTTPS2PI, cvttps2pi},
    {ZYDIS_MNEMONIC_CVTTPD2DQ, cvttpd2dq},
    {ZYDIS_MNEMONIC_CVTPI2PD, cvtdq2pd},
    {ZYDIS_MNEMONIC_CVTPD2PI, cvtpd2dq},
    {ZYDIS_MNEMONIC_CVTTPD2PI, cvttpd2dq},
    {0},
};
