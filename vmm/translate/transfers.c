// The ways out of a translation. Within a page they are direct jumps. To another page they go
// through the jump table, which holds what the TLB would say of that page.
#include "vmm/translate/translator.h"

// Code that is written between these two goes out of line, and does not affect the flags' state.
struct detour {
    struct emitter *out;
    struct flag_state flags;
    const uint8_t *start;
};

static struct detour begin_detour(struct translator *translator, struct emitter *out) {
    struct detour detour = {translator->out, translator->flags, out->at};
    translator->out = out;
    return detour;
}

static const uint8_t *end_detour(struct translator *translator, const struct detour *detour) {
    translator->out = detour->out;
    translator->flags = detour->flags;
    return detour->start;
}

static size_t steps_from_here(const struct translator *translator) {
    return translator->plan.steps + translator->plan.count - translator->step;
}

void emit_leaving(struct translator *translator, enum leaving why, int64_t offset) {
    emit_constant(translator->out, SCRATCH, (uint32_t)(offset * LEAVINGS + why));
    emit_jump(translator->out, ALWAYS, translator->translations->gates.leave);
}

void prepare_way_out(struct translator *translator) {
    if (translator->way_out)
        return;
    struct detour detour = begin_detour(translator, &translator->translations->cold);
    flags_to_context(translator);
    emit_offset(translator->out, BUDGET, BUDGET, budget_for(steps_from_here(translator)));
    const struct step *step = translator->step;
    int64_t offset = (int64_t)step->decoded.address;
    if (leads_group(step) && step->group.high - step->group.low > step->reference.size) {
        uint8_t *jump = emit_jump(translator->out, ALWAYS, NULL);
        aim(jump, jump);
        translations_link(translator->translations, translator->page, jump, UNGROUPED + offset);
        emit_leaving(translator, LEAVE_FOR_GROUP, offset);
    } else {
        emit_leaving(translator, LEAVE_FOR_BLOCK, offset);
    }
    translator->way_out = end_detour(translator, &detour);
}

void leave_if(struct translator *translator, unsigned condition) {
    prepare_way_out(translator);
    emit_jump(translator->out, condition, translator->way_out);
}

static unsigned own_half(const struct translator *translator) {
    return translator->page->privilege == 3 ? LOWER_HALF : UPPER_HALF;
}

// Jumps to `miss` unless the address in the pointer register is a known target.
static void emit_find_target(struct translator *translator, const uint8_t *miss) {
    struct emitter *out = translator->out;
    emit_target_slot(out);
    emit(out, WIDE | OP_COMPARE_REGISTER, POINTER,
         JUMPS(own_half(translator), targets[0].tag, SCRATCH, 3));
    emit_jump(out, IF_UNEQUAL, miss);
}

static void emit_look_up(struct translator *translator) {
    emit_find_target(translator, translator->translations->gates.look_up[own_half(translator)]);
    emit_enter_target(translator->out, own_half(translator));
}

static void emit_code_address(struct translator *translator, unsigned number, int64_t offset) {
    emit_move(translator->out, number, CONTEXT(page_address));
    if (offset != (int32_t)offset) { // a branch may reach a page further than a displacement
        emit_offset(translator->out, number, number, (int32_t)(offset / 2));
        offset -= offset / 2;
    }
    emit_offset(translator->out, number, number, (int32_t)offset);
}

void emit_next_page_check(struct translator *translator, const struct translated_page *next) {
    struct emitter *out = translator->out;
    unsigned half = own_half(translator);
    emit_code_address(translator, POINTER, PAGE_BYTES);
    emit_page_slot(out);
    emit(out, WIDE | OP_COMPARE_REGISTER, POINTER, JUMPS(half, pages[0].tag, SCRATCH, 0));
    leave_if(translator, IF_UNEQUAL);
    emit_constant(out, POINTER, (uintptr_t)next);
    emit(out, WIDE | OP_COMPARE_REGISTER, POINTER, JUMPS(half, pages[0].page, SCRATCH, 0));
    leave_if(translator, IF_UNEQUAL);
}

static bool is_in_page(int64_t offset) {
    return offset >= 0 && offset < (int64_t)PAGE_BYTES;
}

static void emit_link(struct translator *translator, unsigned condition, int64_t offset) {
    uint8_t *jump = emit_jump(translator->out, condition, NULL);
    if (!translation_at(translator->page, offset)) {
        struct detour detour = begin_detour(translator, &translator->translations->cold);
        emit_leaving(translator, LEAVE_TO_JUMP, offset);
        aim(jump, end_detour(translator, &detour));
    }
    translations_link(translator->translations, translator->page, jump, offset);
}

void emit_go_to(struct translator *translator, int64_t offset, size_t unused_steps) {
    flags_to_context(translator);
    emit_offset(translator->out, BUDGET, BUDGET, budget_for(unused_steps));
    if (is_in_page(offset)) {
        emit_link(translator, ALWAYS, offset);
        return;
    }
    emit_code_address(translator, POINTER, offset);
    emit_look_up(translator);
}

static void emit_taken_path(struct translator *translator) {
    emit_go_to(translator, (int64_t)decoded_branch_target(&translator->step->decoded),
               steps_from_here(translator) - 1);
}

// A branch backwards, or one that ends its plan, is likely to be taken, so its path is kept in
// line.
void emit_branch_if(struct translator *translator) {
    const struct decoded *decoded = &translator->step->decoded;
    bool is_likely = (int64_t)decoded_branch_target(decoded) <= (int64_t)decoded->address ||
                     steps_from_here(translator) == 1;
    flags_before_step(translator);
    uint8_t *jump = emit_jump(translator->out, (decoded->info.opcode & 15) ^ is_likely, NULL);
    struct flag_state flags = translator->flags;
    if (!is_likely) {
        translator->side_exits[translator->side_exit_count++] =
            (struct side_exit){translator->step, flags, jump};
        return;
    }
    emit_taken_path(translator);
    translator->flags = flags;
    aim(jump, translator->out->at);
}

void emit_side_exits(struct translator *translator) {
    for (size_t i = 0; i < translator->side_exit_count; i++) {
        const struct side_exit *exit = &translator->side_exits[i];
        translator->step = exit->step;
        translator->flags = exit->flags;
        aim(exit->jump_end, translator->out->at);
        emit_taken_path(translator);
    }
}

// It is the branch that faults if its target is not canonical.
static void emit_canonical_check(struct translator *translator) {
    struct emitter *out = translator->out;
    emit_move(out, SCRATCH, in_register(POINTER));
    emit_shift(out, WIDE, SHIFT_SIGNED, SCRATCH, 47);
    emit_arithmetic(out, 0, ALU_ADD, in_register(SCRATCH), 1);
    emit_arithmetic(out, 0, ALU_CMP, in_register(SCRATCH), 1);
    leave_if(translator, IF_ABOVE);
}

// Jumps to the address in the pointer register, popping so many bytes. A known target is canonical.
static void emit_indirect_jump(struct translator *translator, int32_t popped) {
    prepare_way_out(translator);
    struct detour detour = begin_detour(translator, &translator->translations->cold);
    emit_canonical_check(translator);
    emit_move_stack(translator, popped);
    emit_jump(translator->out, ALWAYS,
              translator->translations->gates.look_up[own_half(translator)]);
    emit_find_target(translator, end_detour(translator, &detour));
    emit_move_stack(translator, popped);
    emit_enter_target(translator->out, own_half(translator));
}

static void emit_push_return(struct translator *translator, struct place top) {
    emit_code_address(translator, SCRATCH, (int64_t)decoded_end(&translator->step->decoded));
    emit(translator->out, WIDE | OP_STORE, SCRATCH, top);
    emit_move_stack(translator, -8);
}

void emit_jump_or_call(struct translator *translator) {
    const struct step *step = translator->step;
    const ZydisDecodedOperand *operand = &step->decoded.operands[0];
    flags_settle(translator);
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        if (step->action == ACTION_CALL)
            emit_push_return(translator, emit_reference(translator));
        emit_go_to(translator, (int64_t)decoded_branch_target(&step->decoded), 0);
        return;
    }
    emit_move(translator->out, POINTER,
              step->reference.size ? emit_reference(translator)
                                   : guest_register(gpr_index(operand->reg.value)));
    if (step->action == ACTION_JUMP) {
        emit_indirect_jump(translator, 0);
        return;
    }
    emit(translator->out, WIDE | OP_STORE, POINTER, CONTEXT(target));
    emit_canonical_check(translator);
    emit_push_return(translator, emit_push_check(translator));
    emit_move(translator->out, POINTER, CONTEXT(target));
    emit_look_up(translator);
}

void emit_return(struct translator *translator) {
    flags_settle(translator);
    emit_move(translator->out, POINTER, emit_reference(translator));
    emit_indirect_jump(translator, 8);
}
