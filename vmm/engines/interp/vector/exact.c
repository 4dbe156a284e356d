// Fused multiplication and addition (FMA), and conversions to and from half precision (F16C). A
// host may lack both, so each result is worked out exactly in integers and then rounded once.
#include "vmm/engines/interp/vector/number.h"
#include "vmm/engines/interp/vector/wide.h"

typedef unsigned __int128 digits;

// Its value is `significand` times two to the power of `exponent`.
struct exact {
    bool is_negative;
    int exponent;
    digits significand;
};

// `x` is finite.
static struct exact unpack(unsigned size, uint64_t x) {
    const int field = (int)(magnitude(size, x) >> fraction_bits(size));
    return (struct exact){x & sign_bit(size),
                          (field ? field : 1) - (int)(exponent_bias(size) + fraction_bits(size)),
                          x % smallest_normal(size) | (field ? smallest_normal(size) : 0)};
}

// Moves the highest bit of a number other than zero to bit 125, which leaves room for a carry.
enum { TOP_BIT = 125 };
static struct exact normalise(struct exact x) {
    const uint64_t high = x.significand >> 64;
    const int shift =
        (high ? __builtin_clzll(high) : 64 + __builtin_clzll(x.significand)) - (127 - TOP_BIT);
    x.significand = shift < 0 ? x.significand >> 1 | (x.significand & 1) : x.significand << shift;
    x.exponent -= shift;
    return x;
}

// The lowest bit of the result is set if any that was dropped is.
static digits shift_sticky(digits value, int count) {
    return count >= 128 ? value != 0 : value >> count | (value >> count << count != value);
}

// Drops the lowest `count` bits, which are at least two.
static uint64_t round_off(struct exact x, int count, enum rounding rounding, bool *is_inexact) {
    const uint64_t kept = shift_sticky(x.significand, count - 2);
    *is_inexact = kept % 4;
    return kept / 4 + (*is_inexact && rounds_away(rounding, x.is_negative, kept & 4, kept % 4, 2));
}

// `x` is not zero. A result is tiny if it would be below the normal numbers even after rounding to
// the full precision. Intel SDM volume 1, sections 4.9.1.4 and 4.9.1.5.
static uint64_t pack(struct calculation *calculation, unsigned size, struct exact x) {
    x = normalise(x);
    const enum rounding rounding = rounding_of(calculation);
    const unsigned unmasked = unmasked_exceptions(calculation->mxcsr);
    const uint64_t sign = x.is_negative ? sign_bit(size) : 0;
    const int excess = TOP_BIT - (int)fraction_bits(size),
              field = x.exponent + TOP_BIT + (int)exponent_bias(size);
    bool is_inexact;
    const uint64_t rounded = round_off(x, excess, rounding, &is_inexact);
    const int rounded_field = field + (rounded == 2 * smallest_normal(size));
    const unsigned inexact = is_inexact ? MXCSR_INEXACT : 0;
    if (rounded_field > 2 * (int)exponent_bias(size)) {
        calculation->raised |=
            MXCSR_OVERFLOW | (unmasked & MXCSR_OVERFLOW ? inexact : MXCSR_INEXACT);
        return sign | (infinity(size) - !rounds_away(rounding, x.is_negative, false, 3, 2));
    }
    if (rounded_field > 0) {
        calculation->raised |= inexact;
        return sign | ((uint64_t)(field - 1) * smallest_normal(size) + rounded);
    }
    if (unmasked & MXCSR_UNDERFLOW || calculation->mxcsr & MXCSR_FLUSH_TO_ZERO) {
        calculation->raised |=
            MXCSR_UNDERFLOW | (unmasked & MXCSR_UNDERFLOW ? inexact : MXCSR_INEXACT);
        return sign;
    }
    const uint64_t denormal = round_off(x, excess + 1 - field, rounding, &is_inexact);
    calculation->raised |= is_inexact ? MXCSR_UNDERFLOW | MXCSR_INEXACT : 0;
    return sign | denormal;
}

static struct exact add_exactly(struct exact a, struct exact b) {
    if (!a.significand || !b.significand)
        return a.significand ? a : b;
    a = normalise(a);
    b = normalise(b);
    const bool is_first_larger =
        a.exponent != b.exponent ? a.exponent > b.exponent : a.significand > b.significand;
    struct exact sum = is_first_larger ? a : b, other = is_first_larger ? b : a;
    const digits aligned = shift_sticky(other.significand, sum.exponent - other.exponent);
    sum.significand += a.is_negative == b.is_negative ? aligned : -aligned;
    return sum;
}

static bool is_infinite(unsigned size, uint64_t x) {
    return magnitude(size, x) == infinity(size);
}

// The bits of a form. The lowest two say which inputs are the factors: 132, 213 or 231.
enum {
    ORDER = 3,
    NEGATES_PRODUCT = 1 << 2,
    SUBTRACTS_EVEN = 1 << 3,
    SUBTRACTS_ODD = 1 << 4,
    IS_SCALAR = 1 << 5,
    IS_DOUBLE = 1 << 6,
};

// Gives a * b + c, where the signs of the product and of `c` may be turned. Of several NaNs the
// first wins, in that order, and keeps its sign.
static uint64_t fuse(struct calculation *calculation, unsigned size, const uint64_t given[3],
                     bool negates_product, bool subtracts) {
    for (unsigned i = 0; i < 3; i++)
        calculation->raised |= is_signalling(size, given[i]) ? MXCSR_INVALID : 0;
    for (unsigned i = 0; i < 3; i++)
        if (is_nan(size, given[i]))
            return given[i] | quiet_bit(size);
    const uint64_t sign = sign_bit(size),
                   a = flush_operand(calculation, size, given[0]) ^ (negates_product ? sign : 0),
                   b = flush_operand(calculation, size, given[1]),
                   c = flush_operand(calculation, size, given[2]) ^ (subtracts ? sign : 0);
    const bool is_unbounded = is_infinite(size, a) || is_infinite(size, b),
               signs_differ = (a ^ b ^ c) & sign;
    if (is_unbounded &&
        (!magnitude(size, a) || !magnitude(size, b) || (is_infinite(size, c) && signs_differ))) {
        calculation->raised |= MXCSR_INVALID;
        return sign | infinity(size) | quiet_bit(size);
    }
    if (is_denormal(size, a) || is_denormal(size, b) || is_denormal(size, c))
        calculation->raised |= MXCSR_DENORMAL;
    if (is_unbounded || is_infinite(size, c))
        return is_unbounded ? ((a ^ b) & sign) | infinity(size) : c;
    const struct exact x = unpack(size, a), y = unpack(size, b),
                       product = {x.is_negative != y.is_negative, x.exponent + y.exponent,
                                  x.significand * y.significand},
                       sum = add_exactly(product, unpack(size, c));
    if (sum.significand)
        return pack(calculation, size, sum);
    return !signs_differ ? c & sign : rounding_of(calculation) == DOWNWARD ? sign : 0;
}

INLINE void multiply_and_add(struct interp *cpu, const struct instruction *instruction) {
    static const uint8_t orders[3][3] = {{0, 2, 1}, {1, 0, 2}, {1, 2, 0}};
    const union vector inputs[3] = {get_xmm(cpu, 0), get_destination(cpu, instruction),
                                    get_source(cpu, instruction)};
    struct calculation calculation = begin_calculation(cpu, instruction);
    const unsigned form = calculation.immediate, size = form & IS_DOUBLE ? 8 : 4;
    union vector result = inputs[0];
    for (unsigned i = 0; i < (form & IS_SCALAR ? 1 : XMM_BYTES / size); i++) {
        uint64_t given[3];
        for (unsigned j = 0; j < 3; j++)
            given[j] = lane(&inputs[orders[form & ORDER][j]], size, i);
        set_lane(&result, size, i,
                 fuse(&calculation, size, given, form & NEGATES_PRODUCT,
                      form & (i % 2 ? SUBTRACTS_ODD : SUBTRACTS_EVEN)));
    }
    report_exceptions(cpu, instruction, &calculation);
    put_destination(cpu, instruction, result);
}

// All is in the name, as in vfnmsub213sd or vfmaddsub231ps. The last word is for the even lanes.
bool fused_describe(ZydisMnemonic mnemonic, uint8_t *form) {
    const char *name = ZydisMnemonicGetString(mnemonic);
    if (name[1] != 'f')
        return false;
    const bool negates = name[2] == 'n';
    const char *order = name + strlen(name) - strlen("132ps");
    *form = (order[0] == '1'   ? 0
             : order[1] == '1' ? 1
                               : 2) |
            (negates ? NEGATES_PRODUCT : 0) | (order[-1] == 'b' ? SUBTRACTS_EVEN : 0) |
            (name[3 + negates] == 's' ? SUBTRACTS_ODD : 0) | (order[3] == 's' ? IS_SCALAR : 0) |
            (order[4] == 'd' ? IS_DOUBLE : 0);
    return true;
}

static uint64_t resize(struct calculation *calculation, unsigned from, unsigned to, uint64_t x) {
    const uint64_t sign = x & sign_bit(from) ? sign_bit(to) : 0;
    if (magnitude(from, x) < infinity(from))
        return magnitude(from, x) ? pack(calculation, to, unpack(from, x)) : sign;
    calculation->raised |= is_signalling(from, x) ? MXCSR_INVALID : 0;
    const uint64_t payload =
        (x % smallest_normal(from) << fraction_bits(to)) >> fraction_bits(from);
    return sign | infinity(to) | payload | (is_nan(from, x) ? quiet_bit(to) : 0);
}

// A denormal half is taken as it is, and is never flushed to zero.
INLINE void convert_halves(struct interp *cpu, const struct instruction *instruction, unsigned from,
                           unsigned to) {
    enum { AS_MXCSR_SAYS = 4 };
    struct calculation calculation = begin_calculation(cpu, instruction);
    union vector source = get_source(cpu, instruction), result = {0};
    calculation.mxcsr &= ~MXCSR_FLUSH_TO_ZERO;
    if (!(calculation.immediate & AS_MXCSR_SAYS))
        calculation.mxcsr = (calculation.mxcsr & ~MXCSR_ROUNDING) | (calculation.immediate & 3)
                                                                        << MXCSR_ROUNDING_SHIFT;
    for (unsigned i = 0; i < 4; i++) {
        uint64_t x = lane(&source, from, i);
        if (from == 4) {
            x = flush_operand(&calculation, from, x);
            calculation.raised |= is_denormal(from, x) ? MXCSR_DENORMAL : 0;
        }
        set_lane(&result, to, i, resize(&calculation, from, to, x));
    }
    report_exceptions(cpu, instruction, &calculation);
    put_destination(cpu, instruction, result);
}

VECTOR_HANDLER(vfma, multiply_and_add)
VECTOR_HANDLER(vcvtph2ps, convert_halves, 2, 4)
VECTOR_HANDLER(vcvtps2ph, convert_halves, 4, 2)

// The first stands for all forms of FMA.
const struct vector_entry vector_exact[] = {
    {ZYDIS_MNEMONIC_VFMADD132PS, vfma},
    {ZYDIS_MNEMONIC_VCVTPH2PS, vcvtph2ps},
    {ZYDIS_MNEMONIC_VCVTPS2PH, vcvtps2ph},
    {0},
};
