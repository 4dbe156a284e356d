// x87 instructions that move numbers: loads, stores, constants, exchanges and conditional moves.
#include "vmm/engines/interp/x87/x87.h"

static void push_outcome(struct fpu *fpu, struct outcome outcome) {
    if (!is_empty(fpu, 7) && outcome.status != STACK_UNDERFLOW)
        outcome = OVERFLOW_OUTCOME;
    // A denormal is loaded even if its exception is unmasked.
    if (x87_report(fpu, outcome.status) || outcome.status == X87_DENORMAL)
        x87_push(fpu, outcome.value);
}

static void load_number(struct interp *cpu, const struct instruction *instruction) {
    const uint64_t quiet_bit = INTEGER_BIT >> 1;
    struct fpu *fpu = wait_for_fpu(cpu);
    struct outcome source = x87_source(cpu, instruction);
    bool is_converted = instruction->operands[0].kind == OPERAND_MEMORY;
    if (is_converted && !is_number(source.value) && !(source.value.significand & quiet_bit)) {
        source.value.significand |= quiet_bit;
        source.status = X87_INVALID;
    }
    push_outcome(fpu, source);
}

enum { TRUNCATES = 1 << 0, BCD = 1 << 1 };

static void load_ten_bytes(struct interp *cpu, const struct instruction *instruction) {
    struct fpu *fpu = wait_for_fpu(cpu);
    uint8_t bytes[REAL_BYTES];
    load_bytes(cpu, address_of(cpu, instruction), bytes, sizeof bytes);
    struct real value = instruction->variant & BCD ? real_from_bcd(bytes) : real_from_bytes(bytes);
    push_outcome(fpu, (struct outcome){value, 0});
}

static void load_real(struct interp *cpu, const struct instruction *instruction) {
    struct operand operand = instruction->operands[0];
    if (operand.kind == OPERAND_MEMORY && operand.size == REAL_BYTES)
        load_ten_bytes(cpu, instruction);
    else
        load_number(cpu, instruction);
}

// The encodings D9 E8 to D9 EE count through this table.
static void load_constant(struct interp *cpu, const struct instruction *instruction) {
    static const struct constant {
        struct real truncated;
        uint8_t next_bits;
    } constants[] = {
        {{INTEGER_BIT, REAL_BIAS}, 0},               // 1
        {{0xd49a784bcd1b8afe, REAL_BIAS + 1}, 0x49}, // log2 10
        {{0xb8aa3b295c17f0bb, REAL_BIAS}, 0xbe},     // log2 e
        {{0xc90fdaa22168c234, REAL_BIAS + 1}, 0xc4}, // pi
        {{0x9a209a84fbcff798, REAL_BIAS - 2}, 0x8f}, // log10 2
        {{0xb17217f7d1cf79ab, REAL_BIAS - 1}, 0xc9}, // ln 2
        {{0, 0}, 0},
    };
    struct fpu *fpu = wait_for_fpu(cpu);
    struct constant constant = constants[instruction->operands[0].index];
    unsigned rounding = fpu->control & CONTROL_ROUNDING;
    if (rounding == ROUND_NEAREST ? constant.next_bits >= 0x80
                                  : rounding == ROUND_UP && constant.next_bits)
        constant.truncated.significand++;
    push_outcome(fpu, (struct outcome){constant.truncated, 0});
}

static uint16_t convert(const struct instruction *instruction, struct real value, uint16_t control,
                        uint8_t bytes[REAL_BYTES]) {
    unsigned size = instruction->operands[0].size;
    if (instruction->variant & TRUNCATES)
        control |= CONTROL_ROUNDING;
    if (instruction->variant & BCD)
        return real_to_bcd(value, control, bytes);
    if (instruction->variant & INTEGER) {
        conversion *to_integer = size == 2   ? real_to_int16
                                 : size == 4 ? real_to_int32
                                             : real_to_int64;
        return to_integer(value, control, bytes);
    }
    if (size != REAL_BYTES)
        return (size == 4 ? real_to_float : real_to_double)(value, control, bytes);
    real_to_bytes(value, bytes);
    return 0;
}

// Memory has no room for the rescaled result of an unmasked overflow or underflow, so here those
// cancel the instruction too.
static void store_to_memory(struct interp *cpu, const struct instruction *instruction) {
    struct fpu *fpu = wait_for_fpu(cpu);
    struct outcome source = read_st(fpu, 0);
    uint8_t bytes[REAL_BYTES] = {0};
    uint16_t status = source.status | convert(instruction, source.value, control_of(fpu), bytes);
    bool is_stored = !(status & ~fpu->control & X87_EXCEPTIONS & ~X87_INEXACT);
    unsigned size = instruction->operands[0].size;
    if (is_stored && size == REAL_BYTES)
        store_bytes(cpu, address_of(cpu, instruction), bytes, size);
    else if (is_stored)
        store(cpu, address_of(cpu, instruction), size, load64(bytes));
    x87_report(fpu, status);
    if (is_stored && instruction->variant & POPS)
        x87_pop(fpu);
}

static void store_real(struct interp *cpu, const struct instruction *instruction) {
    if (instruction->operands[0].kind == OPERAND_MEMORY) {
        store_to_memory(cpu, instruction);
        return;
    }
    struct fpu *fpu = wait_for_fpu(cpu);
    x87_deliver(fpu, instruction->operands[0].index, read_st(fpu, 0), instruction->variant);
}

// D9 D8+i, an undocumented FSTP ST(i) that only pops if there is nothing to store.
static void store_unchecked(struct interp *cpu, const struct instruction *instruction) {
    struct fpu *fpu = wait_for_fpu(cpu);
    if (!is_empty(fpu, 0))
        set_st(fpu, instruction->operands[0].index, get_st(fpu, 0));
    set_condition(fpu, X87_C1, 0);
    x87_pop(fpu);
}

static void exchange(struct interp *cpu, const struct instruction *instruction) {
    struct fpu *fpu = wait_for_fpu(cpu);
    unsigned i = instruction->operands[0].index;
    struct outcome top = read_st(fpu, 0), other = read_st(fpu, i);
    if (!x87_report(fpu, top.status | other.status))
        return;
    set_st(fpu, 0, other.value);
    set_st(fpu, i, top.value);
}

// As in a Jcc opcode.
enum { IF_BELOW = 2, IF_EQUAL = 4, IF_BELOW_OR_EQUAL = 6, IF_UNORDERED = 10, NEGATED = 1 };

static void move_if(struct interp *cpu, const struct instruction *instruction) {
    struct fpu *fpu = wait_for_fpu(cpu);
    unsigned i = instruction->operands[0].index;
    if (is_empty(fpu, 0) || is_empty(fpu, i))
        x87_deliver(fpu, 0, UNDERFLOW_OUTCOME, 0);
    else if (condition_holds(cpu->flags, instruction->variant & VARIANT_OWN))
        set_st(fpu, 0, get_st(fpu, i));
}

const struct x87_form x87_transfer_forms[] = {
    {ZYDIS_MNEMONIC_FLD, load_real, 0},
    {ZYDIS_MNEMONIC_FILD, load_number, INTEGER},
    {ZYDIS_MNEMONIC_FBLD, load_ten_bytes, BCD},
    {ZYDIS_MNEMONIC_FLD1, load_constant, 0},
    {ZYDIS_MNEMONIC_FLDL2T, load_constant, 0},
    {ZYDIS_MNEMONIC_FLDL2E, load_constant, 0},
    {ZYDIS_MNEMONIC_FLDPI, load_constant, 0},
    {ZYDIS_MNEMONIC_FLDLG2, load_constant, 0},
    {ZYDIS_MNEMONIC_FLDLN2, load_constant, 0},
    {ZYDIS_MNEMONIC_FLDZ, load_constant, 0},
    {ZYDIS_MNEMONIC_FST, store_real, 0},
    {ZYDIS_MNEMONIC_FSTP, store_real, POPS},
    {ZYDIS_MNEMONIC_FSTPNCE, store_unchecked, 0},
    {ZYDIS_MNEMONIC_FIST, store_to_memory, INTEGER},
    {ZYDIS_MNEMONIC_FISTP, store_to_memory, INTEGER | POPS},
    {ZYDIS_MNEMONIC_FISTTP, store_to_memory, INTEGER | TRUNCATES | POPS},
    {ZYDIS_MNEMONIC_FBSTP, store_to_memory, BCD | POPS},
    {ZYDIS_MNEMONIC_FXCH, exchange, 0},
    {ZYDIS_MNEMONIC_FCMOVB, move_if, IF_BELOW},
    {ZYDIS_MNEMONIC_FCMOVE, move_if, IF_EQUAL},
    {ZYDIS_MNEMONIC_FCMOVBE, move_if, IF_BELOW_OR_EQUAL},
    {ZYDIS_MNEMONIC_FCMOVU, move_if, IF_UNORDERED},
    {ZYDIS_MNEMONIC_FCMOVNB, move_if, IF_BELOW | NEGATED},
    {ZYDIS_MNEMONIC_FCMOVNE, move_if, IF_EQUAL | NEGATED},
    {ZYDIS_MNEMONIC_FCMOVNBE, move_if, IF_BELOW_OR_EQUAL | NEGATED},
    {ZYDIS_MNEMONIC_FCMOVNU, move_if, IF_UNORDERED | NEGATED},
    {0},
};
