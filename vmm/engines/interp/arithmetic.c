// Addition, subtraction and logic. The model clears AF where it is undefined.
#include "vmm/engines/interp/forms.h"

enum operation { ADD, ADC, SUB, SBB, AND, OR, XOR };

INLINE void calculate(struct interp *cpu, const struct instruction *instruction, struct form form,
                      enum operation operation, bool keeps_result) {
    uint64_t b = get_source(cpu, instruction, form);
    uint64_t a = get_destination(cpu, instruction, form, keeps_result ? RIGHT_WRITE : RIGHT_READ);
    uint64_t carry = operation == ADC || operation == SBB ? cpu->flags & FLAG_CF : 0, result, flags;
    if (operation == ADD || operation == ADC) {
        result = (a + b + carry) & size_mask(form.size);
        flags = sum_flags(a, b, result, form.size);
    } else if (operation == SUB || operation == SBB) {
        result = (a - b - carry) & size_mask(form.size);
        flags = difference_flags(a, b, result, form.size);
    } else {
        result = operation == AND ? a & b : operation == OR ? a | b : a ^ b;
        flags = result_flags(result, form.size);
    }
    if (keeps_result)
        put_destination(cpu, instruction, form, result);
    set_flags(cpu, FLAGS_STATUS, flags);
}

#define CALCULATION(name, operation, keeps_result) \
    INLINE void name(struct interp *cpu, const struct instruction *instruction, \
                     struct form form) { \
        calculate(cpu, instruction, form, operation, keeps_result); \
    } \
    SPECIALISE(name)

CALCULATION(add, ADD, true);
CALCULATION(add_with_carry, ADC, true);
CALCULATION(subtract, SUB, true);
CALCULATION(subtract_with_borrow, SBB, true);
CALCULATION(compare, SUB, false);
CALCULATION(bitwise_and, AND, true);
CALCULATION(test, AND, false);
CALCULATION(bitwise_or, OR, true);
CALCULATION(bitwise_xor, XOR, true);

// INC and DEC, by the immediate; they leave CF alone.
INLINE void count(struct interp *cpu, const struct instruction *instruction, struct form form) {
    uint64_t a = get_destination(cpu, instruction, form, RIGHT_WRITE),
             result = (a + instruction->immediate) & size_mask(form.size);
    put_destination(cpu, instruction, form, result);
    uint64_t flags = instruction->immediate == 1 ? sum_flags(a, 1, result, form.size)
                                                 : difference_flags(a, 1, result, form.size);
    set_flags(cpu, FLAGS_STATUS & ~FLAG_CF, flags & ~FLAG_CF);
}
SPECIALISE(count);

static void negate(struct interp *cpu, const struct instruction *instruction) {
    uint64_t value = get_for_update(cpu, instruction, 0);
    put_operand(cpu, instruction, 0, -value);
    set_flags(cpu, FLAGS_STATUS, comparison_flags(0, value, instruction->size));
}

static void invert(struct interp *cpu, const struct instruction *instruction) {
    put_operand(cpu, instruction, 0, ~get_for_update(cpu, instruction, 0));
}

// The register is written after memory, whose address may depend on it, but before another
// register.
static void exchange_and_add(struct interp *cpu, const struct instruction *instruction) {
    uint64_t a = get_for_update(cpu, instruction, 0), b = get_operand(cpu, instruction, 1),
             sum = (a + b) & size_mask(instruction->size);
    if (instruction->operands[0].kind == OPERAND_MEMORY)
        put_operand(cpu, instruction, 0, sum);
    put_operand(cpu, instruction, 1, a);
    if (instruction->operands[0].kind != OPERAND_MEMORY)
        put_operand(cpu, instruction, 0, sum);
    set_flags(cpu, FLAGS_STATUS, sum_flags(a, b, sum, instruction->size));
}

static void compare_and_exchange(struct interp *cpu, const struct instruction *instruction) {
    uint64_t found = get_for_update(cpu, instruction, 0),
             expected = cpu->gpr[RAX] & size_mask(instruction->size);
    if (found == expected)
        put_operand(cpu, instruction, 0, get_operand(cpu, instruction, 1));
    else
        set_gpr(cpu, RAX, instruction->size, found);
    set_flags(cpu, FLAGS_STATUS, comparison_flags(expected, found, instruction->size));
}

// CMPXCHG8B and CMPXCHG16B.
static void compare_and_exchange_pair(struct interp *cpu, const struct instruction *instruction) {
    unsigned half = instruction->operands[0].size / 2;
    uint64_t address = address_of(cpu, instruction), mask = size_mask(half);
    if (half == 8 && address % 16)
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    uint64_t low = load_as(cpu, address, half, RIGHT_WRITE),
             high = load_as(cpu, address + half, half, RIGHT_WRITE);
    bool is_equal = low == (cpu->gpr[RAX] & mask) && high == (cpu->gpr[RDX] & mask);
    if (is_equal) {
        store(cpu, address, half, cpu->gpr[RBX]);
        store(cpu, address + half, half, cpu->gpr[RCX]);
    } else {
        cpu->gpr[RAX] = low;
        cpu->gpr[RDX] = high;
    }
    set_flags(cpu, FLAG_ZF, is_equal ? FLAG_ZF : 0);
}

handler *arithmetic_family(const struct decoded *decoded, struct instruction *instruction) {
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
        return pick_form(add_forms, instruction);
    case ZYDIS_MNEMONIC_ADC:
        return pick_form(add_with_carry_forms, instruction);
    case ZYDIS_MNEMONIC_SUB:
        return pick_form(subtract_forms, instruction);
    case ZYDIS_MNEMONIC_SBB:
        return pick_form(subtract_with_borrow_forms, instruction);
    case ZYDIS_MNEMONIC_CMP:
        return pick_form(compare_forms, instruction);
    case ZYDIS_MNEMONIC_AND:
        return pick_form(bitwise_and_forms, instruction);
    case ZYDIS_MNEMONIC_TEST:
        return pick_form(test_forms, instruction);
    case ZYDIS_MNEMONIC_OR:
        return pick_form(bitwise_or_forms, instruction);
    case ZYDIS_MNEMONIC_XOR:
        return pick_form(bitwise_xor_forms, instruction);
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        instruction->immediate = decoded->info.mnemonic == ZYDIS_MNEMONIC_INC ? 1 : UINT64_MAX;
        return pick_form(count_forms, instruction);
    case ZYDIS_MNEMONIC_NEG:
        return negate;
    case ZYDIS_MNEMONIC_NOT:
        return invert;
    case ZYDIS_MNEMONIC_XADD:
        return exchange_and_add;
    case ZYDIS_MNEMONIC_CMPXCHG:
        return compare_and_exchange;
    case ZYDIS_MNEMONIC_CMPXCHG8B:
    case ZYDIS_MNEMONIC_CMPXCHG16B:
        return compare_and_exchange_pair;
    default:
        return NULL;
    }
}
