// Operations that every x87 computes alike, run on the host's under the guest's control word.
//
// The guest's masks are loaded too, as an unmasked overflow or underflow changes the result. The
// host still never traps: an x87 reports an exception at the next waiting instruction, and FNCLEX
// comes first if one is pending. Each sequence leaves the host's stack empty and its control word
// as it was.
#include "vmm/engines/interp/x87/real.h"

#define UNDER_CONTROL(text) \
    "fnstcw %[saved]; fldcw %[control];" text "; fnstsw %[status];" \
    "test $0x80, %b[status]; jz 1f; fnclex; 1: fldcw %[saved];"

#define WHOLE_STACK "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)", "st(7)"

// What arithmetic defines in the status word.
enum { REPORTED = X87_EXCEPTIONS | X87_C1 };

// Clears the host's exception flags and returns the control word for it. Raising a clear flag costs
// twenty times as much as an addition, so the one that most operations raise stays if it may.
static inline uint16_t prepare_host(uint16_t control) {
    uint16_t status, tolerated = control & CONTROL_ALREADY_INEXACT ? X87_INEXACT : 0;
    __asm__ volatile("fnstsw %0" : "=a"(status));
    if (status & X87_EXCEPTIONS & ~tolerated)
        __asm__ volatile("fnclex");
    // The precision 01 is reserved. In the model it means full precision, as it does for Intel.
    if ((control & CONTROL_PRECISION) == 1 << 8)
        control |= CONTROL_PRECISION;
    return control & ~CONTROL_ALREADY_INEXACT;
}

// `text` finds a in ST(0) and b in ST(1), and leaves its result in ST(0).
#define BINARY(name, text, reported) \
    struct outcome name(struct real a, struct real b, uint16_t control) { \
        uint16_t saved, status; \
        control = prepare_host(control); \
        __asm__ volatile("fldt %[b]; fldt %[a];" UNDER_CONTROL(text) "fstpt %[a]; fstp %%st" \
                         : [a] "+m"(a), [saved] "=m"(saved), [status] "=&a"(status) \
                         : [b] "m"(b), [control] "m"(control) \
                         : WHOLE_STACK); \
        return (struct outcome){a, status & (reported)}; \
    }

BINARY(real_add, "fadd %%st(1), %%st", REPORTED)
BINARY(real_subtract, "fsub %%st(1), %%st", REPORTED)
BINARY(real_multiply, "fmul %%st(1), %%st", REPORTED)
BINARY(real_divide, "fdiv %%st(1), %%st", REPORTED)
BINARY(real_scale, "fscale", REPORTED)
BINARY(real_truncated_remainder, "fprem", X87_EXCEPTIONS | X87_CONDITION)
BINARY(real_nearest_remainder, "fprem1", X87_EXCEPTIONS | X87_CONDITION)

// `text` compares ST(0) with ST(1). No comparison is inexact, so that flag is not of its making.
#define COMPARISON(name, text) \
    uint16_t name(struct real a, struct real b) { \
        uint16_t saved, status, control = prepare_host(CONTROL_DEFAULT | CONTROL_ALREADY_INEXACT); \
        __asm__ volatile("fldt %[b]; fldt %[a];" UNDER_CONTROL(text) \
                         : [saved] "=m"(saved), [status] "=&a"(status) \
                         : [a] "m"(a), [b] "m"(b), [control] "m"(control) \
                         : WHOLE_STACK); \
        return status & (X87_INVALID | X87_DENORMAL | X87_C0 | X87_C2 | X87_C3); \
    }

COMPARISON(real_compare, "fcompp")
COMPARISON(real_compare_quietly, "fucompp")

// `text` replaces ST(0).
#define UNARY(name, text, forced_masks) \
    struct outcome name(struct real a, uint16_t control) { \
        uint16_t saved, status; \
        control = prepare_host(control) | (forced_masks); \
        __asm__ volatile("fldt %[a];" UNDER_CONTROL(text) "fstpt %[a]" \
                         : [a] "+m"(a), [saved] "=m"(saved), [status] "=&a"(status) \
                         : [control] "m"(control) \
                         : WHOLE_STACK); \
        return (struct outcome){a, status & REPORTED}; \
    }

UNARY(real_square_root, "fsqrt", 0)
UNARY(real_round, "frndint", 0)

// The FSTP here waits, so nothing may be pending.
UNARY(real_exponent_part, "fxtract; fstp %%st", X87_EXCEPTIONS)
UNARY(real_significand_part, "fxtract; fstp %%st(1)", X87_EXCEPTIONS)

// An unmasked exception cancels the pop as well as the store; FFREE suits both cases.
#define CONVERSION(name, mnemonic) \
    uint16_t name(struct real a, uint16_t control, uint8_t bytes[REAL_BYTES]) { \
        uint16_t saved, status; \
        control = prepare_host(control); \
        __asm__ volatile("fldt %[a];" UNDER_CONTROL(mnemonic " %[bytes]") "ffree %%st" \
                         : [bytes] "+m"(*(uint8_t(*)[REAL_BYTES])bytes), [saved] "=m"(saved), \
                           [status] "=&a"(status) \
                         : [a] "m"(a), [control] "m"(control) \
                         : WHOLE_STACK); \
        return status & REPORTED; \
    }

CONVERSION(real_to_float, "fstps")
CONVERSION(real_to_double, "fstpl")
CONVERSION(real_to_int16, "fistps")
CONVERSION(real_to_int32, "fistpl")
CONVERSION(real_to_int64, "fistpll")
CONVERSION(real_to_bcd, "fbstp")

// Not left to the host, as digits above 9 are undefined. Here they count as 10 to 15.
struct real real_from_bcd(const uint8_t bytes[REAL_BYTES]) {
    int64_t magnitude = 0;
    for (int i = REAL_BYTES - 2; i >= 0; i--)
        magnitude = magnitude * 100 + (bytes[i] >> 4) * INT64_C(10) + (bytes[i] & 15);
    return with_sign(real_from_host(magnitude), bytes[REAL_BYTES - 1] & 0x80);
}
