// Keeping the guest's status flags exact, undefined ones included, without saving them each time.
#include "vmm/translate/translator.h"

enum { OP_SAHF = 0x9e, OP_LAHF = 0x9f, OP_OR_BYTE = 0x08, AH = 4 };

static void follow_recipe(struct translator *translator) {
    emit_bytes(translator->out, translator->flags.recipe, translator->flags.recipe_size);
    translator->flags.in_host = true;
}

static void store_scratch(struct translator *translator) {
    emit(translator->out, PREFIX_66 | OP_STORE, SCRATCH, CONTEXT(overflow));
    translator->flags.in_context = true;
}

void flags_to_context(struct translator *translator) {
    struct flag_state *flags = &translator->flags;
    if (flags->in_context)
        return;
    if (!flags->in_host)
        follow_recipe(translator);
    emit_short(translator->out, OP_LAHF, 0);
    emit(translator->out, OP_SET_IF + IF_OVERFLOW, 0, in_register(SCRATCH));
    if (flags->junk) {
        emit_arithmetic(translator->out, 0, ALU_AND, in_register(SCRATCH),
                        ~((flags->junk & 0xff) << 8 | (flags->junk & FLAG_OF ? 1 : 0)));
        flags->in_host = false;
    }
    store_scratch(translator);
}

void flags_settle(struct translator *translator) {
    flags_to_context(translator);
    translator->flags = (struct flag_state){.in_context = true};
}

void flags_to_host(struct translator *translator, unsigned needed) {
    struct flag_state *flags = &translator->flags;
    if (flags->in_host && !(flags->junk & needed))
        return;
    if (flags->recipe_size) {
        follow_recipe(translator);
        return;
    }
    flags_to_context(translator);
    emit(translator->out, OP_LOAD_WORD, SCRATCH, CONTEXT(overflow));
    emit_byte_arithmetic(translator->out, ALU_ADD, in_register(SCRATCH),
                         0x7f); // overflows if it was 1
    emit_short(translator->out, OP_SAHF, 0);
    flags->in_host = true;
    flags->junk = 0;
}

void flags_before_check(struct translator *translator) {
    if (!translator->flags.recipe_size)
        flags_to_context(translator);
    translator->flags.in_host = false;
}

void flags_before_step(struct translator *translator) {
    const struct step *step = translator->step;
    struct flag_state *flags = &translator->flags;
    enum flag_effect effect = step->flags_are_seen ? step->effect : FLAGS_SET;
    if (effect == FLAGS_BIT || effect == FLAGS_MAYBE_SHIFTED || effect == FLAGS_SPOILED)
        flags_to_context(translator);
    unsigned needed = step->flags_read | (effect == FLAGS_COUNTED   ? FLAG_CF
                                          : effect == FLAGS_ROTATED ? FLAGS_STATUS
                                                                    : 0);
    if (needed && step->action != ACTION_PUSH_FLAGS)
        flags_to_host(translator, needed);
    if (step->registers_written & flags->ingredients) {
        if (effect == FLAGS_KEPT && !flags->in_host && !flags->in_context)
            follow_recipe(translator);
        flags->recipe_size = flags->ingredients = 0;
    }
}

static uint32_t size_of(const struct decoded *decoded) {
    return decoded->info.operand_width == 64 ? WIDE : 0;
}

// The guest registers among the operands, or 0 unless they are all in host registers.
static unsigned host_ingredients(const struct decoded *decoded) {
    unsigned ingredients = 0;
    for (const ZydisDecodedOperand *operand = decoded->operands;
         operand < decoded->operands + decoded->info.operand_count_visible; operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            continue;
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            operand->encoding == ZYDIS_OPERAND_ENCODING_NONE ||
            guest_register(gpr_index(operand->reg.value)).is_memory ||
            is_high_byte(operand->reg.value))
            return 0;
        ingredients |= 1 << gpr_index(operand->reg.value);
    }
    return ingredients;
}

// A comparison is repeated; logic is a test of its result; a sum is undone and done again.
static void write_recipe(struct translator *translator, const uint8_t *code) {
    const struct decoded *decoded = &translator->step->decoded;
    const ZydisDecodedOperand *first = &decoded->operands[0], *second = &decoded->operands[1];
    struct flag_state *flags = &translator->flags;
    struct emitter recipe = {flags->recipe};
    ZydisMnemonic mnemonic = decoded->info.mnemonic;
    bool is_logic = mnemonic == ZYDIS_MNEMONIC_AND || mnemonic == ZYDIS_MNEMONIC_OR ||
                    mnemonic == ZYDIS_MNEMONIC_XOR;
    bool is_sum = mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB;
    if (mnemonic == ZYDIS_MNEMONIC_CMP || mnemonic == ZYDIS_MNEMONIC_TEST) {
        if ((flags->ingredients = host_ingredients(decoded)))
            emit_bytes(&recipe, code, translator->out->at - code);
    } else if ((is_logic || is_sum) && first->type == ZYDIS_OPERAND_TYPE_REGISTER &&
               first->size >= 32) {
        struct place result = guest_register(gpr_index(first->reg.value));
        unsigned inverse = mnemonic == ZYDIS_MNEMONIC_ADD ? ALU_SUB : ALU_ADD;
        if (is_logic && !result.is_memory) {
            flags->ingredients = 1 << gpr_index(first->reg.value);
            emit(&recipe, size_of(decoded) | OP_TEST, result.base, result);
        } else if (is_sum &&
                   (second->type != ZYDIS_OPERAND_TYPE_REGISTER ||
                    second->reg.value != first->reg.value) &&
                   (flags->ingredients = host_ingredients(decoded))) {
            if (second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
                emit_arithmetic(&recipe, size_of(decoded), inverse, result,
                                (int32_t)second->imm.value.s);
            else
                emit(&recipe, size_of(decoded) | inverse << 3 | 3, result.base,
                     guest_register(gpr_index(second->reg.value)));
            emit_bytes(&recipe, code, translator->out->at - code);
        }
    }
    flags->recipe_size = recipe.at - flags->recipe;
}

static void save_product_flags(struct translator *translator) {
    const struct decoded *decoded = &translator->step->decoded;
    unsigned result =
        decoded->info.operand_count_visible == 1 ? RAX : gpr_index(decoded->operands[0].reg.value);
    emit(translator->out, OP_SET_IF + IF_OVERFLOW, 0, in_register(SCRATCH));
    emit_arithmetic(translator->out, size_of(decoded), ALU_CMP, guest_register(result), 0);
    emit_short(translator->out, OP_LAHF, 0);
    emit(translator->out, OP_OR_BYTE, SCRATCH, in_register(AH));
    store_scratch(translator);
}

static void save_carry(struct translator *translator) {
    emit(translator->out, OP_SET_IF + IF_BELOW, 0, in_register(SCRATCH));
    emit_shift(translator->out, 0, SHIFT_LEFT, SCRATCH, 8);
    emit(translator->out, PREFIX_66 | 0x33, SCRATCH, CONTEXT(overflow)); // xor
    emit_arithmetic(translator->out, 0, ALU_AND, in_register(SCRATCH), FLAG_CF << 8);
    emit(translator->out, PREFIX_66 | 0x31, SCRATCH, CONTEXT(overflow));
    translator->flags.in_context = true;
}

void flags_after_step(struct translator *translator, const uint8_t *code) {
    const struct step *step = translator->step;
    if (step->effect == FLAGS_KEPT)
        return;
    translator->flags = (struct flag_state){.in_host = true, .junk = step->junk};
    if (!step->flags_are_seen)
        return;
    if (step->effect == FLAGS_SET)
        write_recipe(translator, code);
    else if (step->effect == FLAGS_PRODUCT)
        save_product_flags(translator);
    else if (step->effect == FLAGS_BIT)
        save_carry(translator);
    else if (step->effect == FLAGS_MAYBE_SHIFTED || step->effect == FLAGS_SPOILED)
        translator->flags.in_context = true;
    translator->flags.in_host = !translator->flags.in_context;
}
