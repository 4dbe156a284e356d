#include "t/differential/values.h"

#include "vmm/base/allocate.h"

static uint64_t around_zero(uint64_t *stream, uint64_t distance) {
    return random_below(stream, 2 * distance + 1) - distance;
}

uint64_t edge_integer(uint64_t *stream, unsigned bits) {
    uint64_t any = random_next(stream);
    switch (random_below(stream, 8)) {
    case 0:
        return around_zero(stream, 2);
    case 1:
        return any % 70;
    case 2:
        return (UINT64_C(1) << (bits - 1)) + around_zero(stream, 1);
    case 3:
        return (UINT64_C(1) << any % bits) + around_zero(stream, 1);
    case 4:
        return -(UINT64_C(1) << any % bits) + around_zero(stream, 1);
    case 5:
        return (int64_t)any >> random_below(stream, 64);
    default:
        return any;
    }
}

// Short runs of bits make exact results and ties likely.
static uint64_t edge_fraction(uint64_t *stream, unsigned bits) {
    uint64_t all = UINT64_MAX >> (64 - bits), any = random_next(stream) & all;
    unsigned shift = random_below(stream, bits);
    const uint64_t choices[] = {
        0, 0, all, UINT64_C(1) << shift, all << shift, any << shift, any >> shift, any, any, any};
    return choices[random_below(stream, COUNT_OF(choices))] & all;
}

// The landmarks are where the integer types and the narrower formats end.
static uint64_t edge_exponent(uint64_t *stream, unsigned bits) {
    static const int landmarks[] = {15,   23,   24,  31,    32,    52,   53,  59,  63,  64,
                                    -126, -149, 127, -1022, -1074, 1023, -24, -53, -64, -32};
    uint64_t highest = (UINT64_C(1) << bits) - 1, bias = highest / 2;
    switch (random_below(stream, 12)) {
    case 0:
        return 0;
    case 1:
        return highest;
    case 2:
        return around_zero(stream, 3) & highest;
    case 3:
        return random_below(stream, highest);
    case 4:
        return (one_in(stream, 2) ? bias / 2 : bias + bias / 2) + around_zero(stream, 2);
    case 5 ... 6: {
        int landmark = landmarks[random_below(stream, COUNT_OF(landmarks))];
        return (bias + landmark + around_zero(stream, 1)) & highest;
    }
    case 7:
        return bias + around_zero(stream, 70);
    default:
        return bias + around_zero(stream, 4);
    }
}

static uint64_t edge_float(uint64_t *stream, unsigned exponent_bits, unsigned fraction_bits) {
    uint64_t high = random_below(stream, 2) << exponent_bits;
    high |= edge_exponent(stream, exponent_bits);
    return high << fraction_bits | edge_fraction(stream, fraction_bits);
}

static uint64_t edge_lane(uint64_t *stream, enum lanes lanes) {
    static const uint8_t alphabet[] = "aaaaaaaabbbbcz\x80\xff";
    switch (lanes) {
    case LANES_TEXT:
        return alphabet[random_below(stream, sizeof alphabet)];
    case LANES_SINGLE:
        return edge_float(stream, 8, 23);
    case LANES_DOUBLE:
        return edge_float(stream, 11, 52);
    default:
        return edge_integer(stream, 8 << lanes);
    }
}

void edge_vector(uint64_t *stream, enum lanes lanes, uint8_t vector[16]) {
    static const unsigned sizes[LANES] = {1, 2, 4, 8, 1, 4, 8};
    for (unsigned at = 0; at < 16; at += sizes[lanes]) {
        uint64_t lane = edge_lane(stream, lanes);
        memcpy(vector + at, &lane, sizes[lanes]);
    }
}

// Now and then the integer bit is wrong: an unnormal, a pseudo-denormal or a pseudo-NaN.
void edge_extended(uint64_t *stream, uint8_t value[10]) {
    uint16_t exponent = edge_exponent(stream, 15);
    uint64_t significand = edge_fraction(stream, 63);
    significand |= (uint64_t)((exponent != 0) != one_in(stream, 40)) << 63;
    exponent |= random_below(stream, 2) << 15;
    memcpy(value, &significand, 8);
    memcpy(value + 8, &exponent, 2);
}

void edge_decimal(uint64_t *stream, uint8_t value[10]) {
    unsigned digits = random_below(stream, 19);
    bool is_nines = one_in(stream, 8);
    memset(value, 0, 10);
    for (unsigned i = 0; i < digits; i++)
        value[i / 2] |= (is_nines ? 9 : random_below(stream, 10)) << i % 2 * 4;
    value[9] = random_below(stream, 2) << 7;
}

uint32_t edge_mxcsr(uint64_t *stream) {
    enum { RAISED = 0x3f, MASKS = 0x1f80, MODES = 0xe040 };
    uint32_t any = random_next(stream), mxcsr = one_in(stream, 6) ? any & MASKS : MASKS;
    mxcsr |= one_in(stream, 4) ? any & RAISED : 0;
    return mxcsr | (one_in(stream, 4) ? 0 : any & MODES);
}

static uint32_t edge_tags(uint64_t *stream, unsigned top) {
    if (one_in(stream, 8))
        return random_below(stream, 256);
    unsigned depth = one_in(stream, 6) ? random_below(stream, 9) : 7;
    unsigned used = ((1u << depth) - 1) << top;
    return (used | used >> 8) & 0xff;
}

void edge_x87_environment(uint64_t *stream, struct fpu *fpu) {
    enum { EXCEPTIONS = 0x3f, ALWAYS_SET = 0x40, STACK_FAULT = 0x40, PENDING = 0x8080 };
    static const uint16_t precisions[] = {0x000, 0x200, 0x300, 0x300};
    uint16_t control = random_next(stream), status = random_next(stream);
    uint16_t masks = one_in(stream, 6) ? control & EXCEPTIONS : EXCEPTIONS;
    uint16_t raised = one_in(stream, 4) ? status & (EXCEPTIONS | STACK_FAULT) : 0;
    fpu->control = ALWAYS_SET | masks | precisions[control >> 8 & 3] | (control & 0xc00);
    fpu->status = (status & 0x7f00) | raised | (raised & EXCEPTIONS & ~masks ? PENDING : 0);
    fpu->tags = edge_tags(stream, status >> 11 & 7);
}
