// Testing, finding and counting bits. Where flags are undefined, the tests leave them alone and the
// rest clear them. BSF and BSR of zero leave the destination as it was, as real CPUs do.
#include "vmm/engines/interp/cpu.h"

static uint64_t changed(const struct instruction *instruction, uint64_t value, uint64_t bit) {
    if (instruction->mnemonic == ZYDIS_MNEMONIC_BTS)
        return value | bit;
    return instruction->mnemonic == ZYDIS_MNEMONIC_BTR ? value & ~bit : value ^ bit;
}

// A bit number in a register may reach far beyond a memory operand, in either direction.
static void test_bit(struct interp *cpu, const struct instruction *instruction) {
    unsigned size = instruction->size;
    bool writes = instruction->mnemonic != ZYDIS_MNEMONIC_BT;
    uint64_t number = get_operand(cpu, instruction, 1);
    uint64_t bit = UINT64_C(1) << (number & (8 * size - 1));
    struct instruction moved = *instruction;
    if (instruction->operands[1].kind == OPERAND_GPR)
        moved.displacement += sign_extend(number, size) >> 3 & -(int64_t)size;
    uint64_t value = (writes ? get_for_update : get_operand)(cpu, &moved, 0);
    if (writes)
        put_operand(cpu, &moved, 0, changed(instruction, value, bit));
    set_flags(cpu, FLAG_CF, value & bit ? FLAG_CF : 0);
}

static void scan_bits(struct interp *cpu, const struct instruction *instruction) {
    uint64_t value = get_operand(cpu, instruction, 1);
    if (value)
        put_operand(cpu, instruction, 0,
                    instruction->mnemonic == ZYDIS_MNEMONIC_BSF ? __builtin_ctzll(value)
                                                                : 63 - __builtin_clzll(value));
    set_flags(cpu, FLAGS_STATUS, value ? 0 : FLAG_ZF);
}

static void count_zeros(struct interp *cpu, const struct instruction *instruction) {
    uint64_t value = get_operand(cpu, instruction, 1);
    unsigned bits = 8 * instruction->size, count = bits;
    if (value)
        count = instruction->mnemonic == ZYDIS_MNEMONIC_TZCNT
                    ? (unsigned)__builtin_ctzll(value)
                    : __builtin_clzll(value) - (64 - bits);
    put_operand(cpu, instruction, 0, count);
    set_flags(cpu, FLAGS_STATUS, (value ? 0 : FLAG_CF) | (count ? 0 : FLAG_ZF));
}

static void count_ones(struct interp *cpu, const struct instruction *instruction) {
    uint64_t value = get_operand(cpu, instruction, 1);
    put_operand(cpu, instruction, 0, __builtin_popcountll(value));
    set_flags(cpu, FLAGS_STATUS, value ? 0 : FLAG_ZF);
}

handler *bit_family(const struct decoded *decoded, struct instruction *instruction) {
    (void)instruction;
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_BT:
    case ZYDIS_MNEMONIC_BTS:
    case ZYDIS_MNEMONIC_BTR:
    case ZYDIS_MNEMONIC_BTC:
        return test_bit;
    case ZYDIS_MNEMONIC_BSF:
    case ZYDIS_MNEMONIC_BSR:
        return scan_bits;
    case ZYDIS_MNEMONIC_TZCNT:
    case ZYDIS_MNEMONIC_LZCNT:
        return count_zeros;
    case ZYDIS_MNEMONIC_POPCNT:
        return count_ones;
    default:
        return NULL;
    }
}
