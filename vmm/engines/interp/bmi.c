// The integer instructions that x86-64-v3 adds: BMI1, BMI2 and MOVBE. They clear the flags that are
// undefined.
#include "vmm/engines/interp/cpu.h"

static unsigned bits_of(const struct instruction *instruction) {
    return 8 * instruction->size;
}

static uint64_t low_bits(uint64_t value, unsigned count) {
    return count < 64 ? value & ~(UINT64_MAX << count) : value;
}

static void put_with_flags(struct interp *cpu, const struct instruction *instruction,
                           uint64_t result, bool carries) {
    result &= size_mask(instruction->size);
    put_operand(cpu, instruction, 0, result);
    set_flags(cpu, FLAGS_STATUS,
              (result_flags(result, instruction->size) & ~FLAG_PF) | (carries ? FLAG_CF : 0));
}

// BLSI, BLSMSK and BLSR.
static void use_lowest_bit(struct interp *cpu, const struct instruction *instruction) {
    require_v3(cpu);
    const uint64_t value = get_operand(cpu, instruction, 1);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_BLSI)
        put_with_flags(cpu, instruction, value & -value, value != 0);
    else if (instruction->mnemonic == ZYDIS_MNEMONIC_BLSMSK)
        put_with_flags(cpu, instruction, value ^ (value - 1), value == 0);
    else
        put_with_flags(cpu, instruction, value & (value - 1), value == 0);
}

// ANDN, BZHI and BEXTR.
static void select_bits(struct interp *cpu, const struct instruction *instruction) {
    require_v3(cpu);
    const uint64_t a = get_operand(cpu, instruction, 1), b = get_operand(cpu, instruction, 2);
    const uint8_t place = b, length = b >> 8;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_ANDN) {
        put_with_flags(cpu, instruction, ~a & b, false);
    } else if (instruction->mnemonic == ZYDIS_MNEMONIC_BZHI) {
        put_with_flags(cpu, instruction, low_bits(a, place), place >= bits_of(instruction));
    } else {
        put_with_flags(cpu, instruction, place < 64 ? low_bits(a >> place, length) : 0, false);
        cpu->flags &= ~FLAG_SF;
    }
}

// PDEP and PEXT.
static void move_by_mask(struct interp *cpu, const struct instruction *instruction) {
    require_v3(cpu);
    const uint64_t value = get_operand(cpu, instruction, 1);
    uint64_t result = 0, packed = 1;
    for (uint64_t left = get_operand(cpu, instruction, 2); left; left &= left - 1, packed <<= 1)
        if (instruction->mnemonic == ZYDIS_MNEMONIC_PDEP)
            result |= value & packed ? left & -left : 0;
        else
            result |= value & left & -left ? packed : 0;
    put_operand(cpu, instruction, 0, result);
}

static void shift_without_flags(struct interp *cpu, const struct instruction *instruction) {
    require_v3(cpu);
    const uint64_t value = get_operand(cpu, instruction, 1);
    const unsigned most = bits_of(instruction) - 1, count = get_operand(cpu, instruction, 2) & most;
    const ZydisMnemonic name = instruction->mnemonic;
    put_operand(cpu, instruction, 0,
                name == ZYDIS_MNEMONIC_SHLX   ? value << count
                : name == ZYDIS_MNEMONIC_SHRX ? value >> count
                : name == ZYDIS_MNEMONIC_RORX
                    ? value >> count | value << (-count & most)
                    : (uint64_t)(sign_extend(value, instruction->size) >> count));
}

// If both halves go to one register, it gets the upper.
static void multiply_without_flags(struct interp *cpu, const struct instruction *instruction) {
    require_v3(cpu);
    const unsigned __int128 product = (unsigned __int128)get_operand(cpu, instruction, 2) *
                                      (cpu->gpr[RDX] & size_mask(instruction->size));
    put_operand(cpu, instruction, 1, product);
    put_operand(cpu, instruction, 0, product >> bits_of(instruction));
}

static void move_swapped(struct interp *cpu, const struct instruction *instruction) {
    require_v3(cpu);
    const uint64_t swapped = __builtin_bswap64(get_operand(cpu, instruction, 1));
    put_operand(cpu, instruction, 0, swapped >> (64 - bits_of(instruction)));
}

handler *bmi_family(const struct decoded *decoded, struct instruction *instruction) {
    (void)instruction;
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_BLSI:
    case ZYDIS_MNEMONIC_BLSMSK:
    case ZYDIS_MNEMONIC_BLSR:
        return use_lowest_bit;
    case ZYDIS_MNEMONIC_ANDN:
    case ZYDIS_MNEMONIC_BZHI:
    case ZYDIS_MNEMONIC_BEXTR:
        return select_bits;
    case ZYDIS_MNEMONIC_PDEP:
    case ZYDIS_MNEMONIC_PEXT:
        return move_by_mask;
    case ZYDIS_MNEMONIC_SHLX:
    case ZYDIS_MNEMONIC_SHRX:
    case ZYDIS_MNEMONIC_SARX:
    case ZYDIS_MNEMONIC_RORX:
        return shift_without_flags;
    case ZYDIS_MNEMONIC_MULX:
        return multiply_without_flags;
    case ZYDIS_MNEMONIC_MOVBE:
        return move_swapped;
    default:
        return NULL;
    }
}
