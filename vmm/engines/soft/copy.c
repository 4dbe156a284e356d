// Writes an instruction again with the host's registers, and the checked pointer as its address.
#include "vmm/engines/soft/translator.h"

enum {
    OP_LOAD_BYTE = 0x0fb6,
    OP_LOAD_SIGNED = 0x63,
    OP_SHIFT_BY_IMMEDIATE = 0xc1,
    OP_SHIFT_BY_ONE = 0xd1
};

struct copy {
    uint32_t opcode;
    unsigned field, extra; // The second is the register in a VEX prefix.
    struct place place;
    struct loan { // a host register that stands for a guest register
        unsigned guest, host;
        bool is_written;
    } loans[MOST_LOANS];
    size_t loan_count;
};

static uint32_t opcode_of(const struct decoded *decoded) {
    static const uint32_t escapes[] = {[ZYDIS_OPCODE_MAP_0F] = 0x0f00,
                                       [ZYDIS_OPCODE_MAP_0F38] = 0x0f3800,
                                       [ZYDIS_OPCODE_MAP_0F3A] = 0x0f3a00};
    static const uint32_t implied[] = {0, PREFIX_66, PREFIX_F3, PREFIX_F2};
    const ZydisDecodedInstruction *info = &decoded->info;
    uint32_t opcode = escapes[info->opcode_map] | info->opcode;
    if (has_vex(decoded))
        return opcode | implied[info->raw.vex.pp] | (info->raw.vex.W ? WIDE : 0) |
               (info->raw.vex.L ? LONG : 0);
    opcode |= info->raw.rex.W ? WIDE : 0;
    for (size_t i = 0; i < info->raw.prefix_count; i++) {
        uint8_t prefix = info->raw.prefixes[i].value;
        if (prefix == 0x66 && info->raw.prefixes[i].type != ZYDIS_PREFIX_TYPE_IGNORED)
            opcode |= PREFIX_66;
        else if (info->raw.prefixes[i].type == ZYDIS_PREFIX_TYPE_MANDATORY)
            opcode |= prefix == 0xf2 ? PREFIX_F2 : PREFIX_F3;
    }
    return opcode;
}

static bool is_general(const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           gpr_index(operand->reg.value) < GPR_COUNT;
}

static bool needs_scratch(const ZydisDecodedOperand *operand) {
    return is_general(operand) &&
           (is_high_byte(operand->reg.value) || (operand->encoding == ZYDIS_OPERAND_ENCODING_NONE &&
                                                 gpr_index(operand->reg.value) == RAX));
}

static bool is_move(ZydisMnemonic mnemonic) {
    return mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_MOVZX ||
           mnemonic == ZYDIS_MNEMONIC_MOVSX || mnemonic == ZYDIS_MNEMONIC_MOVSXD;
}

// Other instructions may write only a part of their register, or none of it.
static bool is_replaced(const struct decoded *decoded, const ZydisDecodedOperand *operand) {
    const ZydisDecodedOperand *source = &decoded->operands[1];
    return is_move(decoded->info.mnemonic) && operand != source && operand->size >= 32 &&
           !(is_general(source) && gpr_index(source->reg.value) == gpr_index(operand->reg.value));
}

// Whether a guest register that lives in memory can be the instruction's memory operand. A write of
// 32 bits would not clear the rest.
static bool can_stay_in_memory(const struct step *step, const ZydisDecodedOperand *operand) {
    const ZydisDecodedInstruction *info = &step->decoded.info;
    bool is_arithmetic = info->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && info->opcode <= 0x85;
    bool is_written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    return (is_move(info->mnemonic) || is_arithmetic) && is_general(operand) &&
           operand->encoding == ZYDIS_OPERAND_ENCODING_MODRM_RM &&
           guest_register(gpr_index(operand->reg.value)).is_memory &&
           (operand->size == 64 || (operand->size == 32 && !is_written));
}

static bool names_register(const struct decoded *decoded, unsigned guest) {
    for (size_t i = 0; i < decoded->info.operand_count; i++)
        if (is_general(&decoded->operands[i]) && gpr_index(decoded->operands[i].reg.value) == guest)
            return true;
    return false;
}

static bool is_free(unsigned host) {
    return host == SCRATCH || host == POINTER;
}

static struct place spill_place(size_t loan) {
    return at_offset(RSP, (int32_t)(offsetof(struct context, spilled) + loan * sizeof(uint64_t)));
}

// Takes a free register if one is left. Otherwise it puts aside one that the instruction does not
// use, from among those whose numbers are the same for guest and host.
static unsigned find_lender(struct translator *translator, const struct copy *copy) {
    static const uint8_t lenders[] = {R14, R13, R12, R8, RDI, RSI};
    const size_t loan = copy->loan_count;
    if (loan < (translator->step->reference.size ? 1U : 2U))
        return loan ? POINTER : SCRATCH;
    const uint8_t *lender = lenders;
    while (names_register(&translator->step->decoded, *lender) ||
           copy->loans[loan - 1].host == *lender)
        lender++;
    emit(translator->out, WIDE | OP_STORE, *lender, spill_place(loan));
    return *lender;
}

static unsigned borrow(struct translator *translator, struct copy *copy,
                       const ZydisDecodedOperand *operand) {
    unsigned guest = is_high_byte(operand->reg.value) ? GPR_COUNT : gpr_index(operand->reg.value);
    struct loan *loan = copy->loans;
    while (loan < copy->loans + copy->loan_count && loan->guest != guest)
        loan++;
    if (loan == copy->loans + copy->loan_count) {
        *loan = (struct loan){guest, find_lender(translator, copy), false};
        copy->loan_count++;
        if (!is_replaced(&translator->step->decoded, operand))
            emit_move(translator->out, loan->host, guest_register(gpr_index(operand->reg.value)));
        if (is_high_byte(operand->reg.value))
            emit(translator->out, OP_LOAD_BYTE, SCRATCH, in_register(AH));
    }
    loan->is_written |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    return loan->host;
}

static unsigned host_operand(struct translator *translator, struct copy *copy,
                             const ZydisDecodedOperand *operand) {
    if (!is_general(operand))
        return ZydisRegisterGetId(operand->reg.value);
    if (ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_GPR8)
        copy->opcode |= BYTE_REGISTERS;
    struct place home = guest_register(gpr_index(operand->reg.value));
    bool has_rax =
        copy->loan_count && copy->loans[0].guest == RAX && gpr_index(operand->reg.value) == RAX;
    return home.is_memory || has_rax || needs_scratch(operand) ? borrow(translator, copy, operand)
                                                               : home.base;
}

static void assign_registers(struct translator *translator, struct copy *copy) {
    const struct decoded *decoded = &translator->step->decoded;
    const ZydisDecodedOperand *end = decoded->operands + decoded->info.operand_count;
    if (changes_high_byte_alone(decoded)) {
        unsigned guest = gpr_index(decoded->operands[0].reg.value);
        emit_move(translator->out, SCRATCH, guest_register(guest));
        *copy = (struct copy){
            decoded->info.opcode, copy->field, 0, in_register(AH), {{guest, SCRATCH, true}}, 1};
        return;
    }
    for (const ZydisDecodedOperand *operand = decoded->operands; operand < end; operand++)
        if (needs_scratch(operand))
            borrow(translator, copy, operand);
    for (const ZydisDecodedOperand *operand = decoded->operands; operand < end; operand++) {
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            operand->encoding == ZYDIS_OPERAND_ENCODING_NONE ||
            operand->encoding == ZYDIS_OPERAND_ENCODING_IS4) // which is copied as an immediate
            continue;
        if (can_stay_in_memory(translator->step, operand)) {
            copy->place = guest_register(gpr_index(operand->reg.value));
            continue;
        }
        unsigned number = host_operand(translator, copy, operand);
        if (operand->encoding == ZYDIS_OPERAND_ENCODING_MODRM_REG)
            copy->field = number;
        else if (operand->encoding == ZYDIS_OPERAND_ENCODING_NDSNDD)
            copy->extra = number;
        else
            copy->place = in_register(number);
        if (operand->encoding == ZYDIS_OPERAND_ENCODING_OPCODE)
            copy->opcode &= ~7;
    }
}

static void emit_as_it_was(struct translator *translator, const struct copy *copy) {
    const ZydisDecodedInstruction *info = &translator->step->decoded.info;
    const bool has_modrm = info->attributes & ZYDIS_ATTRIB_HAS_MODRM;
    if (has_vex(&translator->step->decoded) && has_modrm)
        emit_vex(translator->out, copy->opcode, copy->field, copy->extra, copy->place);
    else if (has_vex(&translator->step->decoded))
        emit_clear_vectors(translator->out, info->mnemonic == ZYDIS_MNEMONIC_VZEROALL);
    else if (has_modrm)
        emit(translator->out, copy->opcode, copy->field, copy->place);
    else
        emit_short(translator->out, copy->opcode, copy->place.base);
    emit_number(translator->out, info->raw.imm[0].value.u, info->raw.imm[0].size / 8);
}

static void emit_shift_by_one(struct translator *translator, const struct copy *copy) {
    emit(translator->out, (copy->opcode & ~0xfe) | (OP_SHIFT_BY_ONE & 0xfe), copy->field,
         copy->place);
}

// The model's OF is that of a last shift by one.
static void emit_shift_in_two(struct translator *translator, const struct copy *copy) {
    uint64_t count = translator->step->decoded.operands[1].imm.value.u;
    if (count > 1) {
        emit(translator->out, (copy->opcode & ~0xfe) | (OP_SHIFT_BY_IMMEDIATE & 0xfe), copy->field,
             copy->place);
        emit_number(translator->out, count - 1, 1);
    }
    emit_shift_by_one(translator, copy);
}

static void return_loans(struct translator *translator, const struct copy *copy) {
    for (const struct loan *loan = copy->loans; loan < copy->loans + copy->loan_count; loan++) {
        if (loan->is_written)
            emit_put(translator, loan->guest, loan->host);
        if (!is_free(loan->host))
            emit_move(translator->out, loan->host, spill_place(loan - copy->loans));
    }
}

// With a count of zero the flags stay, and they are in the context already.
static void emit_shift_by_cl(struct translator *translator, const struct copy *copy) {
    struct emitter *out = translator->out;
    emit(out, 0xf6, 0, in_register(RCX)); // test cl
    emit_number(out, translator->step->decoded.info.operand_width - 1, 1);
    uint8_t *if_zero = emit_jump(out, IF_EQUAL, NULL);
    emit_offset(out, RCX, RCX, -1);
    emit_as_it_was(translator, copy);
    emit_offset(out, RCX, RCX, 1);
    emit_shift_by_one(translator, copy);
    return_loans(translator, copy);
    translator->flags = (struct flag_state){.in_host = true, .junk = FLAG_AF};
    flags_to_context(translator);
    uint8_t *done = emit_jump(out, ALWAYS, NULL);
    aim(if_zero, out->at);
    emit_as_it_was(translator, copy);
    return_loans(translator, copy);
    aim(done, out->at);
}

// Goes on only with a quotient that is sure to fit.
static void guard_division(struct translator *translator, struct place divisor) {
    const struct decoded *decoded = &translator->step->decoded;
    uint32_t size = operand_size(decoded);
    struct emitter *out = translator->out;
    flags_before_check(translator);
    if (decoded->info.mnemonic == ZYDIS_MNEMONIC_DIV) {
        emit(out, size | OP_COMPARE_REGISTER, RDX, divisor);
        leave_if(translator, IF_NOT_BELOW);
        return;
    }
    emit_move(out, SCRATCH, guest_register(RAX));
    emit_shift(out, size, SHIFT_SIGNED, SCRATCH, decoded->info.operand_width - 1);
    emit(out, size | OP_COMPARE_REGISTER, SCRATCH, in_register(RDX));
    leave_if(translator, IF_UNEQUAL);
    emit(out, size | OP_LOAD, SCRATCH, divisor);
    emit_arithmetic(out, size, ALU_ADD, in_register(SCRATCH), 1);
    emit_arithmetic(out, size, ALU_CMP, in_register(SCRATCH), 1);
    leave_if(translator, IF_NOT_ABOVE); // 0 or -1
}

// XCHG with memory would lock the host's bus, which nothing here needs.
static bool emit_unlocked_exchange(struct translator *translator, const struct copy *copy) {
    if (translator->step->decoded.info.mnemonic != ZYDIS_MNEMONIC_XCHG || !copy->place.is_memory)
        return false;
    uint32_t size = copy->opcode & ~0xfe;
    unsigned other = copy->field == SCRATCH ? RCX : SCRATCH;
    emit(translator->out, WIDE | OP_STORE, other, CONTEXT(spare));
    emit(translator->out, size | (OP_LOAD & 0xfe), other, copy->place);
    emit(translator->out, size | (OP_STORE & 0xfe), copy->field, copy->place);
    emit(translator->out, size | (OP_LOAD & 0xfe), copy->field, in_register(other));
    emit_move(translator->out, other, CONTEXT(spare));
    return true;
}

void emit_copy(struct translator *translator) {
    const struct step *step = translator->step;
    if (step->decoded.info.mnemonic == ZYDIS_MNEMONIC_CDQE) {
        flags_before_step(translator);
        emit(translator->out, WIDE | OP_LOAD_SIGNED, host_register_of[RAX], guest_register(RAX));
        return;
    }
    struct copy copy = {.opcode = opcode_of(&step->decoded),
                        .field = step->decoded.info.raw.modrm.reg};
    if (step->reference.size)
        copy.place = emit_reference(translator);
    if (step->divides)
        guard_division(translator,
                       step->reference.size
                           ? copy.place
                           : guest_register(gpr_index(step->decoded.operands[0].reg.value)));
    flags_before_step(translator);
    assign_registers(translator, &copy);
    const uint8_t *code = translator->out->at;
    if (step->flags_are_seen && step->effect == FLAGS_MAYBE_SHIFTED) {
        emit_shift_by_cl(translator, &copy);
    } else {
        if (step->flags_are_seen &&
            (step->effect == FLAGS_SHIFTED || step->effect == FLAGS_ROTATED))
            emit_shift_in_two(translator, &copy);
        else if (!emit_unlocked_exchange(translator, &copy))
            emit_as_it_was(translator, &copy);
        return_loans(translator, &copy);
    }
    flags_after_step(translator, code);
}
