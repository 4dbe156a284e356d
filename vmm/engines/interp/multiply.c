// Multiplication and division. Where flags are undefined, the model sets SF, ZF and PF by the low
// half of a product and clears AF; division changes no flag.
#include "vmm/engines/interp/forms.h"

typedef unsigned __int128 wide;

INLINE void set_product_flags(struct interp *cpu, uint64_t low, unsigned size, bool overflows) {
    set_flags(cpu, FLAGS_STATUS,
              result_flags(low & size_mask(size), size) | (overflows ? FLAG_CF | FLAG_OF : 0));
}

// The double-width accumulator is AX, or rDX:rAX.
static void set_accumulator(struct interp *cpu, unsigned size, uint64_t low, uint64_t high) {
    if (size == 1) {
        set_gpr(cpu, RAX, 2, high << 8 | (uint8_t)low);
    } else {
        set_gpr(cpu, RAX, size, low);
        set_gpr(cpu, RDX, size, high);
    }
}

static wide get_accumulator(const struct interp *cpu, unsigned size) {
    uint64_t high = size == 1 ? cpu->gpr[RAX] >> 8 : cpu->gpr[RDX];
    return (wide)(high & size_mask(size)) << 8 * size | (cpu->gpr[RAX] & size_mask(size));
}

static void multiply_wide(struct interp *cpu, const struct instruction *instruction) {
    unsigned size = instruction->size;
    uint64_t a = cpu->gpr[RAX] & size_mask(size), b = get_operand(cpu, instruction, 0);
    bool is_signed = instruction->mnemonic == ZYDIS_MNEMONIC_IMUL;
    wide product =
        is_signed ? (wide)((__int128)sign_extend(a, size) * sign_extend(b, size)) : (wide)a * b;
    uint64_t low = (uint64_t)product;
    set_accumulator(cpu, size, low, (uint64_t)(product >> 8 * size));
    set_product_flags(cpu, low, size,
                      product !=
                          (is_signed ? (wide)sign_extend(low, size) : low & size_mask(size)));
}

// IMUL with two operands, or three.
INLINE void multiply(struct interp *cpu, const struct instruction *instruction, struct form form) {
    uint64_t a = get_source(cpu, instruction, form);
    uint64_t b = instruction->operands[2].kind ? instruction->immediate
                                               : cpu->gpr[instruction->operands[0].index];
    int64_t product;
    bool overflows =
        __builtin_mul_overflow(sign_extend(a, form.size), sign_extend(b, form.size), &product);
    put_destination(cpu, instruction, form, product);
    set_product_flags(cpu, product, form.size,
                      overflows || product != sign_extend(product, form.size));
}
SPECIALISE(multiply);

// Signed division is done on magnitudes, where nothing can overflow unseen.
static void divide(struct interp *cpu, const struct instruction *instruction) {
    unsigned size = instruction->size;
    bool is_signed = instruction->mnemonic == ZYDIS_MNEMONIC_IDIV;
    uint64_t divisor = get_operand(cpu, instruction, 0);
    wide dividend = get_accumulator(cpu, size);
    bool is_negative = is_signed && dividend >> (16 * size - 1),
         divisor_is_negative = is_signed && divisor & sign_bit(size);
    if (is_negative)
        dividend = -dividend & ~(wide)0 >> (128 - 16 * size);
    if (divisor_is_negative)
        divisor = -divisor & size_mask(size);
    bool flips = is_negative != divisor_is_negative;
    if (dividend >> 8 * size >= divisor)
        raise_exception(cpu, VECTOR_DIVIDE, 0);
    uint64_t quotient =
        dividend >> 64 ? (uint64_t)(dividend / divisor) : (uint64_t)dividend / divisor;
    uint64_t remainder = (uint64_t)dividend - quotient * divisor;
    if (is_signed && quotient > sign_bit(size) - !flips)
        raise_exception(cpu, VECTOR_DIVIDE, 0);
    set_accumulator(cpu, size, flips ? -quotient : quotient, is_negative ? -remainder : remainder);
}

handler *multiply_family(const struct decoded *decoded, struct instruction *instruction) {
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_MUL:
        return multiply_wide;
    case ZYDIS_MNEMONIC_IMUL:
        return instruction->operands[1].kind ? pick_form(multiply_forms, instruction)
                                             : multiply_wide;
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV:
        return divide;
    default:
        return NULL;
    }
}
