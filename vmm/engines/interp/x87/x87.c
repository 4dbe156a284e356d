// What the x87's sub-families share: finding a handler, moving the stack and fetching an operand.
#include "vmm/engines/interp/x87/x87.h"

#include "vmm/base/allocate.h"

void x87_turn(struct fpu *fpu, unsigned steps) {
    uint8_t old[8][REAL_BYTES];
    memcpy(old, fpu->st, sizeof old);
    for (unsigned i = 0; i < 8; i++)
        memcpy(fpu->st[i], old[(i + steps) % 8], REAL_BYTES);
    set_condition(fpu, 7 << TOP_SHIFT, fpu->status + (steps << TOP_SHIFT));
}

// These two are x87_turn() by one step, written out because nearly every instruction needs one.
void x87_push(struct fpu *fpu, struct real value) {
#pragma GCC unroll 7
    for (unsigned i = 7; i > 0; i--)
        real_to_bytes(get_st(fpu, i - 1), fpu->st[i]);
    set_condition(fpu, 7 << TOP_SHIFT, fpu->status - (1 << TOP_SHIFT));
    set_st(fpu, 0, value);
}

void x87_pop(struct fpu *fpu) {
    struct real stale = get_st(fpu, 0);
#pragma GCC unroll 7
    for (unsigned i = 0; i < 7; i++)
        real_to_bytes(get_st(fpu, i + 1), fpu->st[i]);
    real_to_bytes(stale, fpu->st[7]);
    fpu->tags &= ~tag_bit(fpu, 0);
    set_condition(fpu, 7 << TOP_SHIFT, fpu->status + (1 << TOP_SHIFT));
}

void x87_deliver(struct fpu *fpu, unsigned i, struct outcome outcome, uint16_t variant) {
    if (!x87_report(fpu, outcome.status))
        return;
    set_st(fpu, i, outcome.value);
    if (variant & POPS)
        x87_pop(fpu);
}

// From IEEE single or double format.
INLINE struct outcome widen(uint64_t bits, unsigned exponent_bits, unsigned fraction_bits) {
    unsigned maximum = (1u << exponent_bits) - 1, rebias = REAL_BIAS - maximum / 2;
    unsigned exponent = bits >> fraction_bits & maximum;
    unsigned sign = bits >> (exponent_bits + fraction_bits) ? REAL_SIGN : 0;
    uint64_t fraction = bits << (64 - fraction_bits) >> 1;
    if (exponent != 0) {
        exponent = exponent == maximum ? REAL_MAX_EXPONENT : exponent + rebias;
        return (struct outcome){{INTEGER_BIT | fraction, sign | exponent}, 0};
    }
    if (fraction == 0)
        return (struct outcome){{0, sign}, 0};
    unsigned shift = __builtin_clzll(fraction);
    return (struct outcome){{fraction << shift, sign | (1 + rebias - shift)}, X87_DENORMAL};
}

struct outcome x87_source(struct interp *cpu, const struct instruction *instruction) {
    struct operand operand = instruction->operands[0];
    if (operand.kind == OPERAND_ST)
        return read_st(&cpu->registers->fpu, operand.index);
    uint64_t bits = load(cpu, address_of(cpu, instruction), operand.size);
    if (instruction->variant & INTEGER)
        return (struct outcome){real_from_host(sign_extend(bits, operand.size)), 0};
    return operand.size == 4 ? widen(bits, 8, 23) : widen(bits, 11, 52);
}

static const struct x87_form *find_form(ZydisMnemonic mnemonic) {
    static const struct x87_form *const tables[] = {x87_transfer_forms, x87_arithmetic_forms,
                                                    x87_compare_forms, x87_function_forms,
                                                    x87_control_forms};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct x87_form *form = tables[i]; form->execute; form++)
            if (form->mnemonic == mnemonic)
                return form;
    return NULL;
}

// An encoding names one operand at most. Zydis lists the implied ST(0) before it, after it or not
// at all, so the ModRM byte is the simpler guide.
static struct operand encoded_operand(const struct decoded *decoded) {
    for (unsigned i = 0; i < decoded->info.operand_count; i++)
        if (decoded->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            return (struct operand){.kind = OPERAND_MEMORY, .size = decoded->operands[i].size / 8};
    return (struct operand){OPERAND_ST, decoded->info.raw.modrm.rm, REAL_BYTES};
}

handler *x87_family(const struct decoded *decoded, struct instruction *instruction) {
    enum { OPCODE_DIRECTION = 1 << 2 };
    const struct x87_form *form = find_form(decoded->info.mnemonic);
    if (!form)
        return NULL;
    instruction->operands[0] = encoded_operand(decoded);
    instruction->variant = form->variant;
    if (instruction->operands[0].kind == OPERAND_ST && decoded->info.opcode & OPCODE_DIRECTION)
        instruction->variant |= TO_ST_I;
    return form->execute;
}
