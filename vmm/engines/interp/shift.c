// Shifts and rotations. The architecture defines OF only for a count of one; the model uses that
// formula for every count. Shifts clear AF, and a shift past the operand's width shifts in zeros.
#include "vmm/engines/interp/forms.h"

typedef unsigned __int128 wide;

INLINE unsigned masked_count(uint64_t count, unsigned size) {
    return count & (size == 8 ? 63 : 31);
}

INLINE bool top_bit(uint64_t value, unsigned size) {
    return value & sign_bit(size);
}

INLINE uint64_t carry_and_overflow(bool carry, bool overflow) {
    return (carry ? FLAG_CF : 0) | (overflow ? FLAG_OF : 0);
}

enum direction { LEFT, RIGHT, RIGHT_SIGNED };

// A count of zero changes no flag, but still clears the upper half of a 32-bit register.
INLINE void shift(struct interp *cpu, const struct instruction *instruction, struct form form,
                  enum direction direction) {
    unsigned size = form.size, count = masked_count(get_source(cpu, instruction, form), size);
    uint64_t value = get_destination(cpu, instruction, form, RIGHT_WRITE);
    if (count == 0) {
        put_destination(cpu, instruction, form, value);
        return;
    }
    uint64_t all_but_one = direction == LEFT ? value << (count - 1)
                           : direction == RIGHT
                               ? value >> (count - 1)
                               : (uint64_t)(sign_extend(value, size) >> (count - 1));
    uint64_t result = (direction == LEFT    ? all_but_one << 1
                       : direction == RIGHT ? all_but_one >> 1
                                            : (uint64_t)((int64_t)all_but_one >> 1)) &
                      size_mask(size);
    bool carry = direction == LEFT ? top_bit(all_but_one, size) : all_but_one & 1;
    put_destination(cpu, instruction, form, result);
    set_flags(cpu, FLAGS_STATUS,
              result_flags(result, size) |
                  carry_and_overflow(carry, top_bit(result ^ all_but_one, size)));
}

INLINE void rotate(struct interp *cpu, const struct instruction *instruction, struct form form,
                   enum direction direction) {
    unsigned size = form.size, bits = 8 * size,
             count = masked_count(get_source(cpu, instruction, form), size);
    unsigned left = (direction == LEFT ? count : -count) % bits;
    uint64_t value = get_destination(cpu, instruction, form, RIGHT_WRITE);
    uint64_t result = value << left | value >> (-left % bits);
    put_destination(cpu, instruction, form, result);
    bool carry = direction == LEFT ? result & 1 : top_bit(result, size);
    bool neighbour = top_bit(direction == LEFT ? result : result << 1, size);
    if (count)
        set_flags(cpu, FLAG_CF | FLAG_OF, carry_and_overflow(carry, carry != neighbour));
}

#define DIRECTED(name, operation, direction) \
    INLINE void name(struct interp *cpu, const struct instruction *instruction, \
                     struct form form) { \
        operation(cpu, instruction, form, direction); \
    } \
    SPECIALISE(name)

DIRECTED(shift_left, shift, LEFT);
DIRECTED(shift_right, shift, RIGHT);
DIRECTED(shift_right_signed, shift, RIGHT_SIGNED);
DIRECTED(rotate_left, rotate, LEFT);
DIRECTED(rotate_right, rotate, RIGHT);

static void rotate_through_carry(struct interp *cpu, const struct instruction *instruction) {
    unsigned size = instruction->size, bits = 8 * size + 1,
             count = masked_count(get_operand(cpu, instruction, 1), size) % bits;
    bool is_left = instruction->mnemonic == ZYDIS_MNEMONIC_RCL;
    unsigned left = is_left ? count : bits - count;
    wide ring = (wide)(cpu->flags & FLAG_CF) << (bits - 1) | get_for_update(cpu, instruction, 0);
    ring = ring << left | ring >> (bits - left);
    uint64_t result = (uint64_t)ring;
    bool carry = ring >> (bits - 1) & 1;
    put_operand(cpu, instruction, 0, result);
    if (count)
        set_flags(cpu, FLAG_CF | FLAG_OF,
                  carry_and_overflow(carry, top_bit(result, size) !=
                                                (is_left ? carry : top_bit(result << 1, size))));
}

// SHLD and SHRD.
static void shift_double(struct interp *cpu, const struct instruction *instruction) {
    unsigned size = instruction->size, bits = 8 * size,
             count = masked_count(get_operand(cpu, instruction, 2), size);
    uint64_t value = get_for_update(cpu, instruction, 0), filler = get_operand(cpu, instruction, 1);
    if (count == 0) {
        put_operand(cpu, instruction, 0, value);
        return;
    }
    bool is_left = instruction->mnemonic == ZYDIS_MNEMONIC_SHLD;
    wide all_but_one = is_left ? ((wide)value << bits | filler) << (count - 1)
                               : ((wide)filler << bits | value) >> (count - 1);
    uint64_t before = (uint64_t)(is_left ? all_but_one >> bits : all_but_one);
    uint64_t result =
        (uint64_t)(is_left ? all_but_one >> (bits - 1) : all_but_one >> 1) & size_mask(size);
    put_operand(cpu, instruction, 0, result);
    set_flags(cpu, FLAGS_STATUS,
              result_flags(result, size) |
                  carry_and_overflow(is_left ? top_bit(before, size) : before & 1,
                                     top_bit(result ^ before, size)));
}

handler *shift_family(const struct decoded *decoded, struct instruction *instruction) {
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_SHL:
        return pick_form(shift_left_forms, instruction);
    case ZYDIS_MNEMONIC_SHR:
        return pick_form(shift_right_forms, instruction);
    case ZYDIS_MNEMONIC_SAR:
        return pick_form(shift_right_signed_forms, instruction);
    case ZYDIS_MNEMONIC_ROL:
        return pick_form(rotate_left_forms, instruction);
    case ZYDIS_MNEMONIC_ROR:
        return pick_form(rotate_right_forms, instruction);
    case ZYDIS_MNEMONIC_RCL:
    case ZYDIS_MNEMONIC_RCR:
        return rotate_through_carry;
    case ZYDIS_MNEMONIC_SHLD:
    case ZYDIS_MNEMONIC_SHRD:
        return shift_double;
    default:
        return NULL;
    }
}
