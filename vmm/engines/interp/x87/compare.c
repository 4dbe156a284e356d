// x87 comparisons and FXAM. A comparison gives its answer even if an exception cancels its pops.
#include "vmm/engines/interp/x87/x87.h"

enum { QUIET = 1 << 0, POPS_AGAIN = 1 << 1 };
enum { UNORDERED = X87_C0 | X87_C2 | X87_C3 };

static uint16_t compare_top(const struct fpu *fpu, struct outcome source, uint16_t variant) {
    if (is_empty(fpu, 0) || source.status & X87_STACK_FAULT)
        return STACK_UNDERFLOW | UNORDERED;
    struct real top = get_st(fpu, 0);
    uint16_t status = (variant & QUIET ? real_compare_quietly : real_compare)(top, source.value);
    return is_number(top) ? status | source.status : status;
}

static void conclude(struct fpu *fpu, uint16_t status, uint16_t variant) {
    if (!x87_report(fpu, status))
        return;
    if (variant & POPS)
        x87_pop(fpu);
    if (variant & POPS_AGAIN)
        x87_pop(fpu);
}

// The encodings of FCOMPP and FUCOMPP name ST(1) in the usual way.
static void compare(struct interp *cpu, const struct instruction *instruction) {
    struct fpu *fpu = wait_for_fpu(cpu);
    uint16_t status = compare_top(fpu, x87_source(cpu, instruction), instruction->variant);
    set_condition(fpu, UNORDERED, status);
    conclude(fpu, status, instruction->variant);
}

static void compare_with_zero(struct interp *cpu, const struct instruction *instruction) {
    struct fpu *fpu = wait_for_fpu(cpu);
    uint16_t status = compare_top(fpu, (struct outcome){REAL_ZERO, 0}, instruction->variant);
    set_condition(fpu, UNORDERED, status);
    x87_report(fpu, status);
}

// C0, C2 and C3 lie eight bits above CF, PF and ZF. The manual clears C1, but processors keep it.
static void compare_into_flags(struct interp *cpu, const struct instruction *instruction) {
    struct fpu *fpu = wait_for_fpu(cpu);
    uint16_t status = compare_top(fpu, x87_source(cpu, instruction), instruction->variant);
    uint16_t kept = status & X87_STACK_FAULT ? 0 : fpu->status & X87_C1;
    set_flags(cpu, FLAGS_STATUS, (status & UNORDERED) >> 8);
    conclude(fpu, status, instruction->variant);
    fpu->status |= kept;
}

static uint16_t class_of(struct real x) {
    if (is_unsupported(x))
        return 0;
    if (!is_number(x))
        return X87_C0;
    if (is_infinite(x))
        return X87_C2 | X87_C0;
    if (is_zero(x))
        return X87_C3;
    return is_denormal(x) ? X87_C3 | X87_C2 : X87_C2;
}

// Even an empty register shows its sign.
static void examine(struct interp *cpu, const struct instruction *instruction) {
    (void)instruction;
    struct fpu *fpu = wait_for_fpu(cpu);
    struct real top = get_st(fpu, 0);
    uint16_t class = is_empty(fpu, 0) ? X87_C3 | X87_C0 : class_of(top);
    set_condition(fpu, X87_CONDITION, class | (is_negative(top) ? X87_C1 : 0));
}

const struct x87_form x87_compare_forms[] = {
    {ZYDIS_MNEMONIC_FCOM, compare, 0},
    {ZYDIS_MNEMONIC_FCOMP, compare, POPS},
    {ZYDIS_MNEMONIC_FCOMPP, compare, POPS | POPS_AGAIN},
    {ZYDIS_MNEMONIC_FUCOM, compare, QUIET},
    {ZYDIS_MNEMONIC_FUCOMP, compare, QUIET | POPS},
    {ZYDIS_MNEMONIC_FUCOMPP, compare, QUIET | POPS | POPS_AGAIN},
    {ZYDIS_MNEMONIC_FICOM, compare, INTEGER},
    {ZYDIS_MNEMONIC_FICOMP, compare, INTEGER | POPS},
    {ZYDIS_MNEMONIC_FTST, compare_with_zero, 0},
    {ZYDIS_MNEMONIC_FCOMI, compare_into_flags, 0},
    {ZYDIS_MNEMONIC_FCOMIP, compare_into_flags, POPS},
    {ZYDIS_MNEMONIC_FUCOMI, compare_into_flags, QUIET},
    {ZYDIS_MNEMONIC_FUCOMIP, compare_into_flags, QUIET | POPS},
    {ZYDIS_MNEMONIC_FXAM, examine, 0},
    {0},
};
