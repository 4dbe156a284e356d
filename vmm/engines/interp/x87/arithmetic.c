// The x87's four basic operations, each with its reversed, popping and integer forms.
#include "vmm/engines/interp/x87/x87.h"

enum { REVERSED = 1 << 0 };

INLINE void operate(struct interp *cpu, const struct instruction *instruction,
                    binary_operation *operation) {
    struct fpu *fpu = wait_for_fpu(cpu);
    struct outcome top = read_st(fpu, 0), source = x87_source(cpu, instruction);
    bool to_st_i = instruction->variant & TO_ST_I, is_reversed = instruction->variant & REVERSED;
    struct outcome outcome = UNDERFLOW_OUTCOME;
    if (!((top.status | source.status) & X87_STACK_FAULT))
        outcome = to_st_i == is_reversed ? operation(top.value, source.value, control_of(fpu))
                                         : operation(source.value, top.value, control_of(fpu));
    if (source.status & X87_DENORMAL)
        outcome = with_denormal_operand(outcome);
    x87_deliver(fpu, to_st_i ? instruction->operands[0].index : 0, outcome, instruction->variant);
}

static void add(struct interp *cpu, const struct instruction *instruction) {
    operate(cpu, instruction, real_add);
}

static void subtract(struct interp *cpu, const struct instruction *instruction) {
    operate(cpu, instruction, real_subtract);
}

static void multiply(struct interp *cpu, const struct instruction *instruction) {
    operate(cpu, instruction, real_multiply);
}

static void divide(struct interp *cpu, const struct instruction *instruction) {
    operate(cpu, instruction, real_divide);
}

const struct x87_form x87_arithmetic_forms[] = {
    {ZYDIS_MNEMONIC_FADD, add, 0},
    {ZYDIS_MNEMONIC_FADDP, add, POPS},
    {ZYDIS_MNEMONIC_FIADD, add, INTEGER},
    {ZYDIS_MNEMONIC_FSUB, subtract, 0},
    {ZYDIS_MNEMONIC_FSUBP, subtract, POPS},
    {ZYDIS_MNEMONIC_FISUB, subtract, INTEGER},
    {ZYDIS_MNEMONIC_FSUBR, subtract, REVERSED},
    {ZYDIS_MNEMONIC_FSUBRP, subtract, REVERSED | POPS},
    {ZYDIS_MNEMONIC_FISUBR, subtract, REVERSED | INTEGER},
    {ZYDIS_MNEMONIC_FMUL, multiply, 0},
    {ZYDIS_MNEMONIC_FMULP, multiply, POPS},
    {ZYDIS_MNEMONIC_FIMUL, multiply, INTEGER},
    {ZYDIS_MNEMONIC_FDIV, divide, 0},
    {ZYDIS_MNEMONIC_FDIVP, divide, POPS},
    {ZYDIS_MNEMONIC_FIDIV, divide, INTEGER},
    {ZYDIS_MNEMONIC_FDIVR, divide, REVERSED},
    {ZYDIS_MNEMONIC_FDIVRP, divide, REVERSED | POPS},
    {ZYDIS_MNEMONIC_FIDIVR, divide, REVERSED | INTEGER},
    {0},
};
