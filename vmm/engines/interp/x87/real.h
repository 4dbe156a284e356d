// The x87's 80-bit numbers, and arithmetic on them that knows nothing of the register stack.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// The exception bits are also their masks in the control word.
enum {
    X87_INVALID = 1 << 0,
    X87_DENORMAL = 1 << 1,
    X87_ZERO_DIVIDE = 1 << 2,
    X87_OVERFLOW = 1 << 3,
    X87_UNDERFLOW = 1 << 4,
    X87_INEXACT = 1 << 5,
    X87_EXCEPTIONS = 0x3f,
    X87_STACK_FAULT = 1 << 6,
    X87_PENDING = 1 << 7 | 1 << 15, // ES, and B, which mirrors it
    X87_C0 = 1 << 8,
    X87_C1 = 1 << 9, // after arithmetic: the magnitude was rounded up
    X87_C2 = 1 << 10,
    X87_C3 = 1 << 14,
    X87_CONDITION = X87_C0 | X87_C1 | X87_C2 | X87_C3,
};

enum {
    CONTROL_ALREADY_INEXACT = 1 << 7, // ours: the operation may report X87_INEXACT needlessly
    CONTROL_PRECISION = 3 << 8,       // both bits: all 64 bits of the significand
    CONTROL_ROUNDING = 3 << 10,
    CONTROL_DEFAULT = 0x37f, // full precision, to nearest, every exception masked
    ROUND_NEAREST = 0,
    ROUND_UP = 2 << 10,
};

enum { REAL_BYTES = 10, REAL_BIAS = 0x3fff, REAL_MAX_EXPONENT = 0x7fff, REAL_SIGN = 0x8000 };

struct real {
    uint64_t significand;
    uint16_t sign_and_exponent;
};

#define INTEGER_BIT (UINT64_C(1) << 63)
#define REAL_ZERO ((struct real){0, 0})
#define REAL_ONE ((struct real){INTEGER_BIT, REAL_BIAS})
#define REAL_INDEFINITE ((struct real){UINT64_C(3) << 62, REAL_SIGN | REAL_MAX_EXPONENT})

// A value, and the bits that computing it sets in the status word.
struct outcome {
    struct real value;
    uint16_t status;
};

#define INVALID_OUTCOME ((struct outcome){REAL_INDEFINITE, X87_INVALID})

static inline struct real real_from_bytes(const void *bytes) {
    struct real x;
    memcpy(&x.significand, bytes, 8);
    memcpy(&x.sign_and_exponent, (const uint8_t *)bytes + 8, 2);
    return x;
}

static inline void real_to_bytes(struct real x, void *bytes) {
    memcpy(bytes, &x.significand, 8);
    memcpy((uint8_t *)bytes + 8, &x.sign_and_exponent, 2);
}

static inline struct real real_from_host(long double x) {
    return real_from_bytes(&x);
}

static inline unsigned biased_exponent(struct real x) {
    return x.sign_and_exponent & REAL_MAX_EXPONENT;
}

static inline bool is_negative(struct real x) {
    return x.sign_and_exponent & REAL_SIGN;
}

static inline struct real with_sign(struct real x, bool negative) {
    return (struct real){x.significand, biased_exponent(x) | (negative ? REAL_SIGN : 0)};
}

static inline bool is_zero(struct real x) {
    return biased_exponent(x) == 0 && x.significand == 0;
}

static inline bool is_denormal(struct real x) {
    return biased_exponent(x) == 0 && x.significand != 0;
}

static inline bool is_infinite(struct real x) {
    return biased_exponent(x) == REAL_MAX_EXPONENT && x.significand == INTEGER_BIT;
}

// Unnormals, pseudo-infinities and pseudo-NaNs, which no x87 since the 387 accepts.
static inline bool is_unsupported(struct real x) {
    return biased_exponent(x) != 0 && !(x.significand & INTEGER_BIT);
}

// Neither a NaN nor unsupported.
static inline bool is_number(struct real x) {
    return !is_unsupported(x) && (biased_exponent(x) != REAL_MAX_EXPONENT || is_infinite(x));
}

// A number other than zero and infinity.
static inline bool is_ordinary(struct real x) {
    return is_number(x) && !is_zero(x) && !is_infinite(x);
}

// The floor of log2 |x|, for an ordinary x.
static inline int exponent_of(struct real x) {
    int biased = biased_exponent(x) ? (int)biased_exponent(x) : 1;
    return biased - REAL_BIAS - __builtin_clzll(x.significand);
}

// Reports a denormal operand that the operation itself did not see. A NaN, an invalid operation and
// a division by zero all take precedence (Intel SDM volume 1, section 4.9.2).
static inline struct outcome with_denormal_operand(struct outcome outcome) {
    if (is_number(outcome.value) && !(outcome.status & (X87_INVALID | X87_ZERO_DIVIDE)))
        outcome.status |= X87_DENORMAL;
    return outcome;
}

// `a` is the destination, or ST(0); `b` is the source, or ST(1).
typedef struct outcome unary_operation(struct real a, uint16_t control);
typedef struct outcome binary_operation(struct real a, struct real b, uint16_t control);

// host.c: the operations whose every bit the architecture specifies.
binary_operation real_add, real_subtract, real_multiply, real_divide, real_scale;
unary_operation real_square_root, real_round, real_exponent_part, real_significand_part;

// These two set all the condition bits. The exponents must be less than 64 apart.
binary_operation real_truncated_remainder, real_nearest_remainder;

// Status bits. Only the second lets a quiet NaN pass without an exception.
uint16_t real_compare(struct real a, struct real b);
uint16_t real_compare_quietly(struct real a, struct real b);

// Each converts to a format in memory and returns status bits.
typedef uint16_t conversion(struct real a, uint16_t control, uint8_t bytes[REAL_BYTES]);
conversion real_to_float, real_to_double, real_to_int16, real_to_int32, real_to_int64, real_to_bcd;

struct real real_from_bcd(const uint8_t bytes[REAL_BYTES]);

// elementary.c: the operations on which vendors differ. The trigonometric ones need |a| < 2^63.
unary_operation real_sine, real_cosine, real_tangent, real_exp2_minus_1;
binary_operation real_arctangent, real_times_log2, real_times_log2_of_1_plus;
