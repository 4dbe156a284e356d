// Floating-point arithmetic and comparisons, and MXCSR.
#include "vmm/engines/interp/vector/number.h"

// Gives one lane of a result from the destination's, `a`, and the source's, `b`.
typedef uint64_t lane_function(struct calculation *calculation, unsigned size, uint64_t a,
                               uint64_t b);

INLINE uint64_t add(struct calculation *calculation, unsigned size, uint64_t a, uint64_t b) {
    return calculate(calculation, ADD, size, a, b);
}

INLINE uint64_t subtract(struct calculation *calculation, unsigned size, uint64_t a, uint64_t b) {
    return calculate(calculation, SUBTRACT, size, a, b);
}

INLINE uint64_t multiply(struct calculation *calculation, unsigned size, uint64_t a, uint64_t b) {
    return calculate(calculation, MULTIPLY, size, a, b);
}

INLINE uint64_t divide(struct calculation *calculation, unsigned size, uint64_t a, uint64_t b) {
    return calculate(calculation, DIVIDE, size, a, b);
}

INLINE uint64_t square_root(struct calculation *calculation, unsigned size, uint64_t a,
                            uint64_t b) {
    (void)a;
    return calculate(calculation, SQUARE_ROOT, size, 0, b);
}

// Hosts differ in their 12-bit estimates. Ours are a true square root and division, each rounded
// to nearest. Like any estimate they ignore MXCSR, flush denormals and raise nothing.
enum {
    ESTIMATE_MODE = MXCSR_MASKS | MXCSR_INEXACT | MXCSR_DENORMALS_ARE_ZERO | MXCSR_FLUSH_TO_ZERO
};

INLINE uint64_t reciprocal(struct calculation *calculation, unsigned size, uint64_t a, uint64_t b) {
    (void)calculation, (void)a;
    return divide(&(struct calculation){.mxcsr = ESTIMATE_MODE}, size, power_of_two(size, 0), b);
}

INLINE uint64_t reciprocal_root(struct calculation *calculation, unsigned size, uint64_t a,
                                uint64_t b) {
    uint64_t root = square_root(&(struct calculation){.mxcsr = ESTIMATE_MODE}, size, a, b);
    return reciprocal(calculation, size, a, root);
}

enum relation { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

// Which NaNs make a comparison invalid.
enum strictness { SIGNALLING_NAN, ANY_NAN };

// An integer that is ordered as the number is, and is the same for both zeros.
INLINE int64_t rank(unsigned size, uint64_t x) {
    int64_t absolute = (int64_t)magnitude(size, x);
    return x & sign_bit(size) ? -absolute : absolute;
}

INLINE enum relation relate(struct calculation *calculation, unsigned size, uint64_t a, uint64_t b,
                            enum strictness strictness) {
    if (is_nan(size, a) || is_nan(size, b)) {
        if (strictness == ANY_NAN || is_signalling(size, a) || is_signalling(size, b))
            calculation->raised |= MXCSR_INVALID;
        return UNORDERED;
    }
    a = flush_operand(calculation, size, a);
    b = flush_operand(calculation, size, b);
    if (is_denormal(size, a) || is_denormal(size, b))
        calculation->raised |= MXCSR_DENORMAL;
    return rank(size, a) < rank(size, b) ? LESS : rank(size, a) > rank(size, b) ? GREATER : EQUAL;
}

// These two give the source for two zeros and for any NaN.
INLINE uint64_t minimum(struct calculation *calculation, unsigned size, uint64_t a, uint64_t b) {
    bool keeps_first = relate(calculation, size, a, b, ANY_NAN) == LESS;
    return flush_operand(calculation, size, keeps_first ? a : b);
}

INLINE uint64_t maximum(struct calculation *calculation, unsigned size, uint64_t a, uint64_t b) {
    bool keeps_first = relate(calculation, size, a, b, ANY_NAN) == GREATER;
    return flush_operand(calculation, size, keeps_first ? a : b);
}

// Two bits of the immediate choose a predicate, and the third negates it. The fourth turns its
// answer for NaNs, and the fifth whether a quiet NaN is invalid.
INLINE uint64_t compare(struct calculation *calculation, unsigned size, uint64_t a, uint64_t b) {
    static const uint8_t predicates[4] = {EQUAL, LESS, LESS | EQUAL, UNORDERED};
    const unsigned control = calculation->immediate,
                   wanted = predicates[control & 3] ^ (control & 8 ? UNORDERED : 0);
    const bool is_strict = !(wanted & LESS) != !(control & 16), is_negated = control & 4;
    bool holds = relate(calculation, size, a, b, is_strict ? ANY_NAN : SIGNALLING_NAN) & wanted;
    return holds != is_negated ? size_mask(size) : 0;
}

INLINE uint64_t round_to_whole(struct calculation *calculation, unsigned size, uint64_t a,
                               uint64_t b) {
    enum { AS_MXCSR_SAYS = 4, NEVER_INEXACT = 8 };
    (void)a;
    if (is_signalling(size, b))
        calculation->raised |= MXCSR_INVALID;
    if (is_nan(size, b))
        return b | quiet_bit(size);
    uint8_t control = calculation->immediate;
    enum rounding rounding = control & AS_MXCSR_SAYS ? rounding_of(calculation) : control & 3u;
    b = flush_operand(calculation, size, b);
    uint64_t result = number_round(size, b, rounding);
    if (result != b && !(control & NEVER_INEXACT))
        calculation->raised |= MXCSR_INEXACT;
    return result;
}

INLINE void scalar(struct interp *cpu, const struct instruction *instruction,
                   lane_function *function, unsigned size) {
    uint64_t source = get_scalar_source(cpu, instruction, size);
    unsigned index = instruction->operands[0].index;
    struct calculation calculation = begin_calculation(cpu, instruction);
    uint64_t result = function(&calculation, size, get_low_lane(cpu, index, size), source);
    report_exceptions(cpu, instruction, &calculation);
    set_xmm(cpu, index, with_low_lane(get_xmm(cpu, index), size, result));
}

// ADDSUBPS and ADDSUBPD treat even and odd lanes differently.
INLINE void alternating(struct interp *cpu, const struct instruction *instruction,
                        lane_function *even, lane_function *odd, unsigned size) {
    union vector b = get_source(cpu, instruction), a = get_destination(cpu, instruction), result;
    struct calculation calculation = begin_calculation(cpu, instruction);
    for (unsigned i = 0; i < XMM_BYTES / size; i++) {
        uint64_t x = lane(&a, size, i), y = lane(&b, size, i);
        set_lane(&result, size, i,
                 odd != even && i % 2 ? odd(&calculation, size, x, y)
                                      : even(&calculation, size, x, y));
    }
    report_exceptions(cpu, instruction, &calculation);
    put_destination(cpu, instruction, result);
}

INLINE void packed(struct interp *cpu, const struct instruction *instruction,
                   lane_function *function, unsigned size) {
    alternating(cpu, instruction, function, function, size);
}

INLINE void horizontal(struct interp *cpu, const struct instruction *instruction,
                       lane_function *function, unsigned size) {
    struct inputs inputs = get_inputs(cpu, instruction, size);
    struct calculation calculation = begin_calculation(cpu, instruction);
    union vector result;
    for (unsigned i = 0; i < XMM_BYTES / size; i++) {
        uint64_t x = joined_lane(&inputs, 2 * i), y = joined_lane(&inputs, 2 * i + 1);
        set_lane(&result, size, i, function(&calculation, size, x, y));
    }
    report_exceptions(cpu, instruction, &calculation);
    put_destination(cpu, instruction, result);
}

// The immediate's high half chooses the products, and its low half the lanes that get their sum.
// Each round of operations can fault before the next. Of several NaNs, hosts keep different ones;
// here it is the lowest lane's.
INLINE void dot_product(struct interp *cpu, const struct instruction *instruction, unsigned size) {
    union vector b = get_source(cpu, instruction), a = get_destination(cpu, instruction), result;
    struct calculation calculation = begin_calculation(cpu, instruction);
    uint64_t terms[4] = {0};
    for (unsigned i = 0; i < XMM_BYTES / size; i++)
        if (calculation.immediate >> (4 + i) & 1)
            terms[i] = multiply(&calculation, size, lane(&a, size, i), lane(&b, size, i));
    report_exceptions(cpu, instruction, &calculation);
    for (unsigned sums = XMM_BYTES / size / 2; sums > 0; sums /= 2) {
        for (size_t i = 0; i < sums; i++)
            terms[i] = add(&calculation, size, terms[2 * i], terms[2 * i + 1]);
        report_exceptions(cpu, instruction, &calculation);
    }
    for (unsigned i = 0; i < XMM_BYTES / size; i++)
        set_lane(&result, size, i, calculation.immediate >> i & 1 ? terms[0] : 0);
    put_destination(cpu, instruction, result);
}

INLINE void compare_to_flags(struct interp *cpu, const struct instruction *instruction,
                             enum strictness strictness, unsigned size) {
    static const uint8_t flags[] = {
        [LESS] = FLAG_CF, [EQUAL] = FLAG_ZF, [UNORDERED] = FLAG_ZF | FLAG_PF | FLAG_CF};
    uint64_t b = get_scalar_source(cpu, instruction, size);
    uint64_t a = get_low_lane(cpu, instruction->operands[0].index, size);
    struct calculation calculation = begin_calculation(cpu, instruction);
    enum relation relation = relate(&calculation, size, a, b, strictness);
    report_exceptions(cpu, instruction, &calculation);
    set_flags(cpu, FLAGS_STATUS, flags[relation]);
}

INLINE void load_mxcsr(struct interp *cpu, const struct instruction *instruction) {
    uint64_t value = load(cpu, address_of(cpu, instruction), 4);
    if (value & ~(uint64_t)MXCSR_DEFINED)
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    cpu->registers->fpu.mxcsr = value;
}

INLINE void store_mxcsr(struct interp *cpu, const struct instruction *instruction) {
    store(cpu, address_of(cpu, instruction), 4, cpu->registers->fpu.mxcsr);
}

VECTOR_HANDLER(addss, scalar, add, 4)
VECTOR_HANDLER(addsd, scalar, add, 8)
VECTOR_HANDLER(addps, packed, add, 4)
VECTOR_HANDLER(addpd, packed, add, 8)
VECTOR_HANDLER(subss, scalar, subtract, 4)
VECTOR_HANDLER(subsd, scalar, subtract, 8)
VECTOR_HANDLER(subps, packed, subtract, 4)
VECTOR_HANDLER(subpd, packed, subtract, 8)
VECTOR_HANDLER(mulss, scalar, multiply, 4)
VECTOR_HANDLER(mulsd, scalar, multiply, 8)
VECTOR_HANDLER(mulps, packed, multiply, 4)
VECTOR_HANDLER(mulpd, packed, multiply, 8)
VECTOR_HANDLER(divss, scalar, divide, 4)
VECTOR_HANDLER(divsd, scalar, divide, 8)
VECTOR_HANDLER(divps, packed, divide, 4)
VECTOR_HANDLER(divpd, packed, divide, 8)
VECTOR_HANDLER(sqrtss, scalar, square_root, 4)
VECTOR_HANDLER(sqrtsd, scalar, square_root, 8)
VECTOR_HANDLER(sqrtps, packed, square_root, 4)
VECTOR_HANDLER(sqrtpd, packed, square_root, 8)
VECTOR_HANDLER(minss, scalar, minimum, 4)
VECTOR_HANDLER(minsd, scalar, minimum, 8)
VECTOR_HANDLER(minps, packed, minimum, 4)
VECTOR_HANDLER(minpd, packed, minimum, 8)
VECTOR_HANDLER(maxss, scalar, maximum, 4)
VECTOR_HANDLER(maxsd, scalar, maximum, 8)
VECTOR_HANDLER(maxps, packed, maximum, 4)
VECTOR_HANDLER(maxpd, packed, maximum, 8)
VECTOR_HANDLER(cmpss, scalar, compare, 4)
VECTOR_HANDLER(cmpsd, scalar, compare, 8)
VECTOR_HANDLER(cmpps, packed, compare, 4)
VECTOR_HANDLER(cmppd, packed, compare, 8)
VECTOR_HANDLER(roundss, scalar, round_to_whole, 4)
VECTOR_HANDLER(roundsd, scalar, round_to_whole, 8)
VECTOR_HANDLER(roundps, packed, round_to_whole, 4)
VECTOR_HANDLER(roundpd, packed, round_to_whole, 8)
VECTOR_HANDLER(rcpss, scalar, reciprocal, 4)
VECTOR_HANDLER(rcpps, packed, reciprocal, 4)
VECTOR_HANDLER(rsqrtss, scalar, reciprocal_root, 4)
VECTOR_HANDLER(rsqrtps, packed, reciprocal_root, 4)
VECTOR_HANDLER(addsubps, alternating, subtract, add, 4)
VECTOR_HANDLER(addsubpd, alternating, subtract, add, 8)
VECTOR_HANDLER(haddps, horizontal, add, 4)
VECTOR_HANDLER(haddpd, horizontal, add, 8)
VECTOR_HANDLER(hsubps, horizontal, subtract, 4)
VECTOR_HANDLER(hsubpd, horizontal, subtract, 8)
VECTOR_HANDLER(dpps, dot_product, 4)
VECTOR_HANDLER(dppd, dot_product, 8)
VECTOR_HANDLER(comiss, compare_to_flags, ANY_NAN, 4)
VECTOR_HANDLER(comisd, compare_to_flags, ANY_NAN, 8)
VECTOR_HANDLER(ucomiss, compare_to_flags, SIGNALLING_NAN, 4)
VECTOR_HANDLER(ucomisd, compare_to_flags, SIGNALLING_NAN, 8)
VECTOR_HANDLER(ldmxcsr, load_mxcsr)
VECTOR_HANDLER(stmxcsr, store_mxcsr)

const struct vector_entry vector_floats[] = {
    {ZYDIS_MNEMONIC_ADDSS, addss},
    {ZYDIS_MNEMONIC_ADDSD, addsd},
    {ZYDIS_MNEMONIC_ADDPS, addps},
    {ZYDIS_MNEMONIC_ADDPD, addpd},
    {ZYDIS_MNEMONIC_SUBSS, subss},
    {ZYDIS_MNEMONIC_SUBSD, subsd},
    {ZYDIS_MNEMONIC_SUBPS, subps},
    {ZYDIS_MNEMONIC_SUBPD, subpd},
    {ZYDIS_MNEMONIC_MULSS, mulss},
    {ZYDIS_MNEMONIC_MULSD, mulsd},
    {ZYDIS_MNEMONIC_MULPS, mulps},
    {ZYDIS_MNEMONIC_MULPD, mulpd},
    {ZYDIS_MNEMONIC_DIVSS, divss},
    {ZYDIS_MNEMONIC_DIVSD, divsd},
    {ZYDIS_MNEMONIC_DIVPS, divps},
    {ZYDIS_MNEMONIC_DIVPD, divpd},
    {ZYDIS_MNEMONIC_SQRTSS, sqrtss},
    {ZYDIS_MNEMONIC_SQRTSD, sqrtsd},
    {ZYDIS_MNEMONIC_SQRTPS, sqrtps},
    {ZYDIS_MNEMONIC_SQRTPD, sqrtpd},
    {ZYDIS_MNEMONIC_MINSS, minss},
    {ZYDIS_MNEMONIC_MINSD, minsd},
    {ZYDIS_MNEMONIC_MINPS, minps},
    {ZYDIS_MNEMONIC_MINPD, minpd},
    {ZYDIS_MNEMONIC_MAXSS, maxss},
    {ZYDIS_MNEMONIC_MAXSD, maxsd},
    {ZYDIS_MNEMONIC_MAXPS, maxps},
    {ZYDIS_MNEMONIC_MAXPD, maxpd},
    {ZYDIS_MNEMONIC_CMPSS, cmpss},
    {ZYDIS_MNEMONIC_CMPSD, cmpsd},
    {ZYDIS_MNEMONIC_CMPPS, cmpps},
    {ZYDIS_MNEMONIC_CMPPD, cmppd},
    {ZYDIS_MNEMONIC_ROUNDSS, roundss},
    {ZYDIS_MNEMONIC_ROUNDSD, roundsd},
    {ZYDIS_MNEMONIC_ROUNDPS, roundps},
    {ZYDIS_MNEMONIC_ROUNDPD, roundpd},
    {ZYDIS_MNEMONIC_RCPSS, rcpss},
    {ZYDIS_MNEMONIC_RCPPS, rcpps},
    {ZYDIS_MNEMONIC_RSQRTSS, rsqrtss},
    {ZYDIS_MNEMONIC_RSQRTPS, rsqrtps},
    {ZYDIS_MNEMONIC_ADDSUBPS, addsubps},
    {ZYDIS_MNEMONIC_ADDSUBPD, addsubpd},
    {ZYDIS_MNEMONIC_HADDPS, haddps},
    {ZYDIS_MNEMONIC_HADDPD, haddpd},
    {ZYDIS_MNEMONIC_HSUBPS, hsubps},
    {ZYDIS_MNEMONIC_HSUBPD, hsubpd},
    {ZYDIS_MNEMONIC_DPPS, dpps},
    {ZYDIS_MNEMONIC_DPPD, dppd},
    {ZYDIS_MNEMONIC_COMISS, comiss},
    {ZYDIS_MNEMONIC_COMISD, comisd},
    {ZYDIS_MNEMONIC_UCOMISS, ucomiss},
    {ZYDIS_MNEMONIC_UCOMISD, ucomisd},
    {ZYDIS_MNEMONIC_LDMXCSR, ldmxcsr},
    {ZYDIS_MNEMONIC_STMXCSR, stmxcsr},
    {0},
};
