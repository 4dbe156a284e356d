// x87 instructions that apply a function to the top of the stack, from FABS to FYL2XP1.
#include "vmm/engines/interp/x87/x87.h"

static struct outcome absolute(struct real a, uint16_t control) {
    (void)control;
    return (struct outcome){with_sign(a, false), 0};
}

static struct outcome negate(struct real a, uint16_t control) {
    (void)control;
    return (struct outcome){with_sign(a, !is_negative(a)), 0};
}

// What FPTAN pushes: 1, unless the tangent is no number.
static struct outcome tangent_divisor(struct real a, uint16_t control) {
    return is_number(a) && !is_infinite(a) ? (struct outcome){REAL_ONE, 0}
                                           : real_tangent(a, control);
}

enum {
    ABSOLUTE,
    NEGATE,
    SQUARE_ROOT,
    ROUND,
    EXP2_MINUS_1,
    EXTRACT,
    SINE,
    COSINE,
    SINE_AND_COSINE,
    TANGENT,
};

static const struct function {
    unary_operation *replacement, *pushed;
} functions[] = {
    [ABSOLUTE] = {absolute, NULL},
    [NEGATE] = {negate, NULL},
    [SQUARE_ROOT] = {real_square_root, NULL},
    [ROUND] = {real_round, NULL},
    [EXP2_MINUS_1] = {real_exp2_minus_1, NULL},
    [EXTRACT] = {real_exponent_part, real_significand_part},
    [SINE] = {real_sine, NULL},
    [COSINE] = {real_cosine, NULL},
    [SINE_AND_COSINE] = {real_sine, real_cosine},
    [TANGENT] = {real_tangent, tangent_divisor},
};

static uint16_t stack_fault_of(const struct fpu *fpu, const struct function *function) {
    if (is_empty(fpu, 0))
        return STACK_UNDERFLOW;
    return function->pushed && !is_empty(fpu, 7) ? STACK_OVERFLOW : 0;
}

static void apply(struct fpu *fpu, const struct function *function) {
    struct outcome first = {REAL_INDEFINITE, stack_fault_of(fpu, function)}, second = first;
    if (!first.status) {
        first = function->replacement(get_st(fpu, 0), control_of(fpu));
        if (function->pushed)
            second = function->pushed(get_st(fpu, 0), control_of(fpu));
    }
    if (second.status & X87_INEXACT) // C1 tells of the last rounding
        first.status &= ~X87_C1;
    if (!x87_report(fpu, first.status | second.status))
        return;
    set_st(fpu, 0, first.value);
    if (function->pushed)
        x87_push(fpu, second.value);
}

static void unary(struct interp *cpu, const struct instruction *instruction) {
    apply(wait_for_fpu(cpu), &functions[instruction->variant & VARIANT_OWN]);
}

// An angle of 2^63 or more is left for the program to reduce, and C2 says so.
static void trigonometric(struct interp *cpu, const struct instruction *instruction) {
    struct fpu *fpu = wait_for_fpu(cpu);
    const struct function *function = &functions[instruction->variant & VARIANT_OWN];
    struct real angle = get_st(fpu, 0);
    bool is_too_large =
        !stack_fault_of(fpu, function) && is_ordinary(angle) && exponent_of(angle) >= 63;
    set_condition(fpu, X87_C1 | X87_C2, is_too_large ? X87_C2 : 0);
    if (!is_too_large)
        apply(fpu, function);
}

static struct outcome combine_top_two(const struct fpu *fpu, binary_operation *operation) {
    if (is_empty(fpu, 0) || is_empty(fpu, 1))
        return UNDERFLOW_OUTCOME;
    return operation(get_st(fpu, 0), get_st(fpu, 1), control_of(fpu));
}

enum { SCALE, ARCTANGENT, LOG2, LOG2_OF_1_PLUS };

static void binary(struct interp *cpu, const struct instruction *instruction) {
    static binary_operation *const operations[] = {
        [SCALE] = real_scale,
        [ARCTANGENT] = real_arctangent,
        [LOG2] = real_times_log2,
        [LOG2_OF_1_PLUS] = real_times_log2_of_1_plus,
    };
    struct fpu *fpu = wait_for_fpu(cpu);
    struct outcome outcome = combine_top_two(fpu, operations[instruction->variant & VARIANT_OWN]);
    x87_deliver(fpu, instruction->variant & POPS ? 1 : 0, outcome, instruction->variant);
}

static bool needs_steps(struct real a, struct real b) {
    return is_ordinary(a) && is_ordinary(b) && exponent_of(a) - exponent_of(b) >= 64;
}

// One step takes 32 to 63 bits off the quotient; the vendor chooses how many. The model does as
// Intel and leaves a multiple of 32, by dividing by a multiple of b so large that the host
// finishes.
static struct outcome partial_remainder(struct real a, struct real b, uint16_t control) {
    int bits_left = (exponent_of(a) - exponent_of(b)) / 32 * 32 - 32;
    struct real multiple = real_scale(b, real_from_host(bits_left), CONTROL_DEFAULT).value;
    struct outcome outcome = real_truncated_remainder(a, multiple, control);
    outcome.status = (outcome.status & X87_EXCEPTIONS) | X87_C2;
    return is_denormal(b) ? with_denormal_operand(outcome) : outcome;
}

enum { TRUNCATED, NEAREST };

// C0, C3 and C1 get the low bits of the quotient, if there is one.
static void reduce(struct interp *cpu, const struct instruction *instruction) {
    struct fpu *fpu = wait_for_fpu(cpu);
    binary_operation *operation =
        instruction->variant & NEAREST ? real_nearest_remainder : real_truncated_remainder;
    if (needs_steps(get_st(fpu, 0), get_st(fpu, 1)))
        operation = partial_remainder;
    struct outcome outcome = combine_top_two(fpu, operation);
    set_condition(fpu, X87_C2, 0);
    if (!is_number(outcome.value))
        outcome.status &= ~X87_CONDITION;
    if (!x87_report(fpu, outcome.status))
        return;
    set_st(fpu, 0, outcome.value);
    if (is_number(outcome.value))
        set_condition(fpu, X87_CONDITION, outcome.status);
}

const struct x87_form x87_function_forms[] = {
    {ZYDIS_MNEMONIC_FABS, unary, ABSOLUTE},
    {ZYDIS_MNEMONIC_FCHS, unary, NEGATE},
    {ZYDIS_MNEMONIC_FSQRT, unary, SQUARE_ROOT},
    {ZYDIS_MNEMONIC_FRNDINT, unary, ROUND},
    {ZYDIS_MNEMONIC_F2XM1, unary, EXP2_MINUS_1},
    {ZYDIS_MNEMONIC_FXTRACT, unary, EXTRACT},
    {ZYDIS_MNEMONIC_FSIN, trigonometric, SINE},
    {ZYDIS_MNEMONIC_FCOS, trigonometric, COSINE},
    {ZYDIS_MNEMONIC_FSINCOS, trigonometric, SINE_AND_COSINE},
    {ZYDIS_MNEMONIC_FPTAN, trigonometric, TANGENT},
    {ZYDIS_MNEMONIC_FSCALE, binary, SCALE},
    {ZYDIS_MNEMONIC_FPATAN, binary, ARCTANGENT | POPS},
    {ZYDIS_MNEMONIC_FYL2X, binary, LOG2 | POPS},
    {ZYDIS_MNEMONIC_FYL2XP1, binary, LOG2_OF_1_PLUS | POPS},
    {ZYDIS_MNEMONIC_FPREM, reduce, TRUNCATED},
    {ZYDIS_MNEMONIC_FPREM1, reduce, NEAREST},
    {0},
};
