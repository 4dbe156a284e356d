// The x87's transcendental functions. Vendors promise them only to within an ulp, and differ.
//
// The model sums a series in IEEE quadruple precision, which every host computes alike, and rounds
// the 113 bits to 64. That is the correctly rounded value for all but about one argument in 2^45.
// Special cases follow the tables in the Intel SDM, volume 2.
#include "vmm/engines/interp/x87/real.h"

typedef __float128 quad;

#define PI 3.14159265358979323846264338327950288420Q
#define LN_2 0.69314718055994530941723212145817656808Q

// 2^exponent, for an exponent in the normal range.
static quad power_of_2(int exponent) {
    unsigned __int128 bits = (unsigned __int128)(exponent + REAL_BIAS) << 112;
    quad power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

// An ordinary x is fraction_of(x) * 2^exponent_of(x). Keeping the two apart until the last rounding
// means that nothing overflows or underflows on the way.
static quad fraction_of(struct real x) {
    quad fraction = (quad)(x.significand << __builtin_clzll(x.significand)) * 0x1p-63Q;
    return is_negative(x) ? -fraction : fraction;
}

// For the argument of a series, where all that is tiny enough counts as zero.
static quad scaled(quad fraction, int exponent) {
    return exponent < -200 ? 0 : fraction * power_of_2(exponent);
}

static quad value_of(struct real x) {
    return scaled(fraction_of(x), exponent_of(x));
}

// fraction * 2^exponent in the guest's rounding mode; precision control does not apply. The sum of
// two halves lets the host do the rounding. The result counts as inexact even if it is not.
static struct outcome rounded(quad fraction, int exponent, uint16_t control) {
    long double high = (long double)fraction, low = (long double)(fraction - high);
    control = (control | CONTROL_PRECISION) & ~CONTROL_ALREADY_INEXACT;
    struct outcome sum = real_add(real_from_host(high), real_from_host(low), control);
    struct outcome result = real_scale(sum.value, real_from_host(exponent), control);
    if (!(result.status & X87_INEXACT))
        result.status |= sum.status | X87_INEXACT;
    if (biased_exponent(result.value) == 0)
        result.status |= X87_UNDERFLOW;
    return result;
}

static struct outcome exactly(struct real x) {
    return (struct outcome){x, 0};
}

static struct outcome noting_denormals(struct outcome outcome, struct real a, struct real b) {
    return is_denormal(a) || is_denormal(b) ? with_denormal_operand(outcome) : outcome;
}

// NaNs and unsupported operands are treated as in any arithmetic.
static struct outcome no_number(struct real a, struct real b) {
    return real_add(a, b, CONTROL_DEFAULT);
}

// 1 - x^2/((n+1)(n+2)) + ...: cos x for n = 0, and sin x / x for n = 1.
static quad trigonometric_series(quad x, int n) {
    quad sum = 1, term = 1, square = x * x;
    for (;; n += 2) {
        term *= -square / ((n + 1) * (n + 2));
        if (sum + term == sum)
            return sum;
        sum += term;
    }
}

// 1 + s/3 + s^2/5 + ...: artanh x / x for s = x^2, and arctan x / x for s = -x^2.
static quad inverse_tangent_series(quad s) {
    quad sum = 1, power = s;
    for (int n = 3;; n += 2, power *= s) {
        quad next = sum + power / n;
        if (next == sum)
            return sum;
        sum = next;
    }
}

// (e^x - 1) / x.
static quad exponential_series(quad x) {
    quad sum = 1, term = 1;
    for (int n = 2;; n++) {
        term *= x / n;
        if (sum + term == sum)
            return sum;
        sum += term;
    }
}

// quadrant * pi/2 + fraction * 2^exponent, the second term being at most pi/4 in size.
struct angle {
    unsigned quadrant;
    quad fraction;
    int exponent;
};

// An x87 reduces by a pi of 66 bits (SDM volume 1, section 8.3.8), so integers do it exactly.
static struct angle reduce(struct real x) {
    enum { UNIT_EXPONENT = -65 };
    const unsigned __int128 half_pi = (unsigned __int128)3 << 64 | 0x243f6a8885a308d3;
    if (exponent_of(x) < -1)
        return (struct angle){0, fraction_of(x), exponent_of(x)};
    unsigned __int128 units = (unsigned __int128)x.significand
                              << (exponent_of(x) - 63 - UNIT_EXPONENT);
    uint64_t quadrants = units / half_pi + (units % half_pi > half_pi / 2);
    quad rest = (quad)(__int128)(units - quadrants * half_pi);
    return is_negative(x) ? (struct angle){-quadrants, -rest, UNIT_EXPONENT}
                          : (struct angle){quadrants, rest, UNIT_EXPONENT};
}

struct product {
    quad fraction;
    int exponent;
};

static struct product sine_of(struct angle angle, unsigned more_quadrants) {
    unsigned quadrant = angle.quadrant + more_quadrants;
    quad x = scaled(angle.fraction, angle.exponent), sign = quadrant & 2 ? -1 : 1;
    if (quadrant & 1)
        return (struct product){sign * trigonometric_series(x, 0), 0};
    return (struct product){sign * angle.fraction * trigonometric_series(x, 1), angle.exponent};
}

static struct outcome special_angle(struct real a, struct real result_for_zero) {
    if (is_zero(a))
        return exactly(result_for_zero);
    return is_infinite(a) ? INVALID_OUTCOME : no_number(a, a);
}

struct outcome real_sine(struct real a, uint16_t control) {
    if (!is_ordinary(a))
        return special_angle(a, a);
    struct product sine = sine_of(reduce(a), 0);
    return noting_denormals(rounded(sine.fraction, sine.exponent, control), a, a);
}

struct outcome real_cosine(struct real a, uint16_t control) {
    if (!is_ordinary(a))
        return special_angle(a, REAL_ONE);
    struct product cosine = sine_of(reduce(a), 1);
    return noting_denormals(rounded(cosine.fraction, cosine.exponent, control), a, a);
}

struct outcome real_tangent(struct real a, uint16_t control) {
    if (!is_ordinary(a))
        return special_angle(a, a);
    struct angle angle = reduce(a);
    struct product sine = sine_of(angle, 0), cosine = sine_of(angle, 1);
    return noting_denormals(
        rounded(sine.fraction / cosine.fraction, sine.exponent - cosine.exponent, control), a, a);
}

// Beyond -1 to 1 the result is undefined. The model returns the operand, as Intel does.
struct outcome real_exp2_minus_1(struct real a, uint16_t control) {
    if (!is_number(a))
        return no_number(a, a);
    if (!is_ordinary(a))
        return exactly(is_infinite(a) && is_negative(a) ? with_sign(REAL_ONE, true) : a);
    if (exponent_of(a) >= 0) {
        bool is_minus_1 = exponent_of(a) == 0 && fraction_of(a) == -1;
        return (struct outcome){is_minus_1 ? real_from_host(-0.5L) : a, X87_INEXACT};
    }
    quad fraction = fraction_of(a) * LN_2 * exponential_series(value_of(a) * LN_2);
    return noting_denormals(rounded(fraction, exponent_of(a), control), a, a);
}

// The arctangent of |y / x|, which is at most 1. Turning back by pi/4 keeps the series short.
static struct product flat_arctangent(struct real y, struct real x) {
    if (is_infinite(y))
        return (struct product){PI / 4, 0};
    if (is_zero(y) || is_infinite(x))
        return (struct product){0, 0};
    quad fraction = fraction_of(with_sign(y, false)) / fraction_of(with_sign(x, false));
    int exponent = exponent_of(y) - exponent_of(x);
    quad t = scaled(fraction, exponent);
    if (t < 0.4Q)
        return (struct product){fraction * inverse_tangent_series(-t * t), exponent};
    t = (t - 1) / (t + 1);
    return (struct product){PI / 4 + t * inverse_tangent_series(-t * t), 0};
}

// The angle of the point (x, y).
struct outcome real_arctangent(struct real x, struct real y, uint16_t control) {
    if (!is_number(x) || !is_number(y))
        return no_number(x, y);
    bool is_steep = real_compare(with_sign(x, false), with_sign(y, false)) & X87_C0;
    struct product angle = is_steep ? flat_arctangent(x, y) : flat_arctangent(y, x);
    if (is_steep)
        angle = (struct product){PI / 2 - scaled(angle.fraction, angle.exponent), 0};
    if (is_negative(x))
        angle = (struct product){PI - scaled(angle.fraction, angle.exponent), 0};
    if (angle.fraction == 0)
        return noting_denormals(exactly(with_sign(REAL_ZERO, is_negative(y))), x, y);
    quad fraction = is_negative(y) ? -angle.fraction : angle.fraction;
    return noting_denormals(rounded(fraction, angle.exponent, control), x, y);
}

// log2(1 + x) / x for a small x, from ln(1 + x) = 2 artanh(x / (2 + x)).
static quad logarithm_series(quad x) {
    quad t = x / (2 + x);
    return 2 / (2 + x) * inverse_tangent_series(t * t) / LN_2;
}

static quad log2_of(quad fraction, int exponent) {
    for (; fraction > 1.4Q; exponent++)
        fraction /= 2;
    for (; fraction < 0.7Q; exponent--)
        fraction *= 2;
    return exponent + (fraction - 1) * logarithm_series(fraction - 1);
}

// y times a logarithm that is finite and not zero.
static struct outcome times(struct real y, struct product logarithm, uint16_t control) {
    if (!is_ordinary(y))
        return exactly(with_sign(y, is_negative(y) != (logarithm.fraction < 0)));
    return rounded(fraction_of(y) * logarithm.fraction, exponent_of(y) + logarithm.exponent,
                   control);
}

// Where the logarithm is zero or infinite, plain arithmetic has the right special cases.
struct outcome real_times_log2(struct real x, struct real y, uint16_t control) {
    if (!is_number(x) || !is_number(y))
        return no_number(x, y);
    if (is_zero(x))
        return real_divide(y, with_sign(x, true), CONTROL_DEFAULT);
    if (is_negative(x))
        return INVALID_OUTCOME;
    if (is_infinite(x))
        return real_multiply(y, x, CONTROL_DEFAULT);
    struct product logarithm = {log2_of(fraction_of(x), exponent_of(x)), 0};
    if (logarithm.fraction == 0)
        return real_multiply(y, REAL_ZERO, CONTROL_DEFAULT);
    return noting_denormals(times(y, logarithm, control), x, y);
}

// For an x above -1.
static struct product log2_of_1_plus(struct real x) {
    int exponent = exponent_of(x);
    if (exponent < -2)
        return (struct product){fraction_of(x) * logarithm_series(value_of(x)), exponent};
    return (struct product){log2_of(fraction_of(x) + scaled(1, -exponent), exponent), 0};
}

// Only |x| < 0.29 is defined. The model goes on as far as there is a logarithm, and then returns x,
// as Intel does.
struct outcome real_times_log2_of_1_plus(struct real x, struct real y, uint16_t control) {
    if (!is_number(x) || !is_number(y))
        return no_number(x, y);
    if (is_infinite(x) && is_negative(x))
        return INVALID_OUTCOME;
    if (!is_ordinary(x))
        return real_multiply(y, x, CONTROL_DEFAULT);
    if (!is_negative(x) || exponent_of(x) < 0)
        return noting_denormals(times(y, log2_of_1_plus(x), control), x, y);
    if (!is_ordinary(y))
        return exactly(with_sign(y, !is_negative(y)));
    return noting_denormals((struct outcome){x, X87_INEXACT}, x, y);
}
