// One IEEE 754 number at a time, as SSE computes it. A number is its bits, and its size is 4 or 8.
// The functions that only take a number apart also accept half precision, whose size is 2.
//
// Arithmetic is the host's, since the standard allows just one result. The VMM itself must run in
// C's default mode: rounding to nearest, with exceptions masked and denormals kept.
#pragma once

#include "vmm/engines/interp/vector/vector.h"

#include <emmintrin.h>

enum rounding { TO_NEAREST, DOWNWARD, UPWARD, TOWARD_ZERO };

// An instruction in progress. Its exceptions gather here until every lane is done.
struct calculation {
    uint32_t mxcsr, raised;
    uint8_t immediate;
};

INLINE struct calculation begin_calculation(const struct interp *cpu,
                                            const struct instruction *instruction) {
    return (struct calculation){cpu->registers->fpu.mxcsr, 0, instruction->immediate};
}

INLINE unsigned unmasked_exceptions(uint32_t mxcsr) {
    return ~mxcsr >> MXCSR_MASK_SHIFT & MXCSR_FLAGS;
}

INLINE enum rounding rounding_of(const struct calculation *calculation) {
    return (calculation->mxcsr & MXCSR_ROUNDING) >> MXCSR_ROUNDING_SHIFT;
}

_Noreturn void number_fault(struct interp *cpu, const struct instruction *instruction,
                            unsigned raised);

// The exceptions of an instruction that runs in two halves. A dot product reports three rounds.
struct postponed {
    uint32_t raised[3], round;
};

// Sets the flags in MXCSR, and faults if one is unmasked. Results are written after this.
INLINE void report_exceptions(struct interp *cpu, const struct instruction *instruction,
                              const struct calculation *calculation) {
    if (cpu->postponed)
        cpu->postponed->raised[cpu->postponed->round++] |= calculation->raised;
    if (cpu->postponed || !calculation->raised)
        return;
    if (calculation->raised & unmasked_exceptions(calculation->mxcsr))
        number_fault(cpu, instruction, calculation->raised);
    cpu->registers->fpu.mxcsr |= calculation->raised;
}

INLINE unsigned other_size(unsigned size) {
    return size == 4 ? 8 : 4;
}

INLINE unsigned fraction_bits(unsigned size) {
    return size == 2 ? 10 : size == 4 ? 23 : 52;
}

INLINE unsigned exponent_bias(unsigned size) {
    return size == 2 ? 15 : size == 4 ? 127 : 1023;
}

INLINE uint64_t power_of_two(unsigned size, int exponent) {
    return (uint64_t)(exponent_bias(size) + exponent) << fraction_bits(size);
}

INLINE uint64_t smallest_normal(unsigned size) {
    return UINT64_C(1) << fraction_bits(size);
}

INLINE uint64_t infinity(unsigned size) {
    return sign_bit(size) - smallest_normal(size);
}

INLINE uint64_t quiet_bit(unsigned size) {
    return smallest_normal(size) / 2;
}

// Magnitudes are ordered as their bits are.
INLINE uint64_t magnitude(unsigned size, uint64_t x) {
    return x & (sign_bit(size) - 1);
}

INLINE bool is_nan(unsigned size, uint64_t x) {
    return magnitude(size, x) > infinity(size);
}

INLINE bool is_signalling(unsigned size, uint64_t x) {
    return is_nan(size, x) && !(x & quiet_bit(size));
}

INLINE bool is_denormal(unsigned size, uint64_t x) {
    return magnitude(size, x) - 1 < smallest_normal(size) - 1;
}

// Finite, and too large to have come from an underflow.
INLINE bool is_ordinary(unsigned size, uint64_t x) {
    return magnitude(size, x) > smallest_normal(size) && magnitude(size, x) < infinity(size);
}

// An operand as the instruction sees it.
INLINE uint64_t flush_operand(const struct calculation *calculation, unsigned size, uint64_t x) {
    bool is_flushed = is_denormal(size, x) && calculation->mxcsr & MXCSR_DENORMALS_ARE_ZERO;
    return is_flushed ? x & sign_bit(size) : x;
}

INLINE float as_float(uint64_t x) {
    return ((__m128)(vector_bits){x, 0})[0];
}

INLINE double as_double(uint64_t x) {
    return ((__m128d)(vector_bits){x, 0})[0];
}

INLINE uint64_t float_bits(float x) {
    return load32((const uint8_t *)&x);
}

INLINE uint64_t double_bits(double x) {
    return load64((const uint8_t *)&x);
}

// The last three use only `b`. RESIZE gives the other size, and FROM_INTEGER takes an int64_t.
enum operation { ADD, SUBTRACT, MULTIPLY, DIVIDE, SQUARE_ROOT, RESIZE, FROM_INTEGER };

struct outcome {
    uint64_t value;
    unsigned raised;
};

// Right for any operands in any mode, but slow: it loads the host's MXCSR twice.
struct outcome number_calculate(uint32_t mxcsr, enum operation operation, unsigned size, uint64_t a,
                                uint64_t b);

INLINE uint64_t calculate_slowly(struct calculation *calculation, enum operation operation,
                                 unsigned size, uint64_t a, uint64_t b) {
    struct outcome outcome = number_calculate(calculation->mxcsr, operation, size, a, b);
    calculation->raised |= outcome.raised;
    return outcome.value;
}

// Whether the guest rounds as the host does and could not tell that a result was inexact, because
// that exception is masked and its flag is already set. Nearly every program soon gets here.
INLINE bool ignores_inexact(const struct calculation *calculation) {
    const uint32_t wanted = MXCSR_INEXACT | MXCSR_INEXACT << MXCSR_MASK_SHIFT;
    return (calculation->mxcsr & (wanted | MXCSR_ROUNDING)) == wanted;
}

INLINE uint64_t calculate_in_c(enum operation operation, unsigned size, uint64_t a, uint64_t b) {
    float x = as_float(a), y = as_float(b);
    double u = as_double(a), v = as_double(b);
    switch (operation) {
    case ADD:
        return size == 4 ? float_bits(x + y) : double_bits(u + v);
    case SUBTRACT:
        return size == 4 ? float_bits(x - y) : double_bits(u - v);
    case MULTIPLY:
        return size == 4 ? float_bits(x * y) : double_bits(u * v);
    case DIVIDE:
        return size == 4 ? float_bits(x / y) : double_bits(u / v);
    case SQUARE_ROOT:
        return size == 4 ? float_bits(_mm_sqrt_ss(_mm_set_ss(y))[0])
                         : double_bits(_mm_sqrt_pd(_mm_set_sd(v))[0]);
    case RESIZE:
        return size == 4 ? double_bits(y) : float_bits((float)v);
    default:
        return size == 4 ? float_bits((float)(int64_t)b) : double_bits((double)(int64_t)b);
    }
}

// Without denormal operands, an ordinary result or a true zero raises nothing but "inexact".
INLINE uint64_t calculate(struct calculation *calculation, enum operation operation, unsigned size,
                          uint64_t a, uint64_t b) {
    if (ignores_inexact(calculation) && !is_denormal(size, a) && !is_denormal(size, b)) {
        uint64_t result = calculate_in_c(operation, size, a, b);
        unsigned result_size = operation == RESIZE ? other_size(size) : size;
        if (__builtin_expect(is_ordinary(result_size, result), 1))
            return result;
        bool cannot_underflow = operation == ADD || operation == SUBTRACT || !magnitude(size, b) ||
                                (operation != RESIZE && !magnitude(size, a));
        if (!magnitude(result_size, result) && cannot_underflow)
            return result;
    }
    return calculate_slowly(calculation, operation, size, a, b);
}

// `rest` is what truncation would drop, and is not zero.
INLINE bool rounds_away(enum rounding rounding, bool is_negative, bool is_odd, uint64_t rest,
                        uint64_t half) {
    if (rounding == TO_NEAREST)
        return rest > half || (rest == half && is_odd);
    return rounding == (is_negative ? DOWNWARD : UPWARD);
}

// The nearest whole number in a direction. `x` is not a NaN.
uint64_t number_round(unsigned size, uint64_t x, enum rounding rounding);
