// Emits the jumps by which control leaves a translation. A jump within a page is direct. A jump to
// another page is direct too, but first checks in the jump table, which mirrors the TLB, that the
// same page is still mapped there. Calls and returns use the host's own CALL and RET, so that its
// branch predictor handles them.
#include "vmm/engines/soft/translator.h"

enum { OP_POP_TO_PLACE = 0x8f, OP_PUSH_PLACE = 0xff, PUSH_DIGIT = 6 };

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

// Code in the window knows its address, and tells the context only when it leaves.
void emit_leaving(struct translator *translator, const struct translated_page *page,
                  enum leaving why, int64_t offset) {
    if (is_in_window(page)) {
        emit_constant(translator->out, SCRATCH, page->variant.address);
        emit(translator->out, WIDE | OP_STORE, SCRATCH, CONTEXT(page_address));
    }
    emit_constant(translator->out, SCRATCH, (uint32_t)(offset * LEAVINGS + why));
    emit_jump(translator->out, ALWAYS, translator->translations->gates.leave);
}

void prepare_way_out(struct translator *translator) {
    if (translator->way_out)
        return;
    struct detour detour = begin_detour(translator, &translator->translations->cold);
    flags_to_context(translator);
    emit_offset(translator->out, BUDGET, BUDGET, budget_for(steps_from_here(translator)));
    emit_move_stack(translator, translator->stack_lag);
    const struct step *step = translator->step;
    int64_t offset = (int64_t)step->decoded.address;
    if (leads_group(step) && step->group.high - step->group.low > step->reference.size) {
        uint8_t *jump = emit_jump(translator->out, ALWAYS, NULL);
        aim(jump, jump);
        translations_link(translator->translations, translator->page, jump, UNGROUPED + offset);
        emit_leaving(translator, translator->page, LEAVE_FOR_GROUP, offset);
    } else {
        emit_leaving(translator, translator->page, LEAVE_FOR_BLOCK, offset);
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

static void enter_target(struct translator *translator) {
    emit_enter_target(translator->out, own_half(translator), !is_in_window(translator->page));
}

static void emit_look_up(struct translator *translator) {
    emit_find_target(translator->out, own_half(translator),
                     translator->translations->gates.look_up[own_half(translator)]);
    enter_target(translator);
}

static void emit_code_address(struct translator *translator, unsigned number, int64_t offset) {
    if (is_in_window(translator->page)) {
        emit_constant(translator->out, number, translator->page->variant.address + offset);
        return;
    }
    emit_move(translator->out, number, CONTEXT(page_address));
    if (offset != (int32_t)offset) { // a branch may reach a page further than a displacement
        emit_offset(translator->out, number, number, (int32_t)(offset / 2));
        offset -= offset / 2;
    }
    emit_offset(translator->out, number, number, (int32_t)offset);
}

// Jumps to `miss` unless code may run at an offset from this page, and finds that page there. A
// page in the window has only one address. Any other leaves its address in the pointer register.
static void emit_page_check(struct translator *translator, const struct translated_page *page,
                            int64_t offset, const uint8_t *miss) {
    _Static_assert(JUMP_ENTRIES * sizeof(struct jump_entry) == 1 << 16,
                   "bits 8 to 23 are the index");
    struct emitter *out = translator->out;
    unsigned half = own_half(translator);
    struct place entry = JUMPS(half, pages[0].page, SCRATCH, 0);
    if (is_in_window(page)) {
        const size_t slot = page->variant.address / PAGE_BYTES % JUMP_ENTRIES;
        entry = at_offset(RSP, entry.displacement + (int32_t)(slot * sizeof(struct jump_entry)));
    } else {
        emit_code_address(translator, POINTER, offset);
        emit(out, OP_MULTIPLY_BY_IMMEDIATE, SCRATCH, in_register(POINTER));
        emit_number(out, 1 << 8, 4);
        emit_shift(out, 0, SHIFT_RIGHT, SCRATCH, 16);
        emit(out, WIDE | OP_COMPARE_REGISTER, POINTER, JUMPS(half, pages[0].tag, SCRATCH, 0));
        emit_jump(out, IF_UNEQUAL, miss);
    }
    emit_arithmetic(out, 0, ALU_CMP, entry, (int32_t)(uintptr_t)page); // All lie within 4 GiB.
    emit_jump(out, IF_UNEQUAL, miss);
}

void emit_next_page_check(struct translator *translator) {
    prepare_way_out(translator);
    emit_page_check(translator, translator->surroundings->next, PAGE_BYTES, translator->way_out);
}

static bool is_in_page(int64_t offset) {
    return offset >= 0 && offset < (int64_t)PAGE_BYTES;
}

static void emit_link(struct translator *translator, unsigned condition,
                      struct translated_page *page, int64_t offset) {
    uint8_t *jump = emit_jump(translator->out, condition, NULL);
    if (translations_link(translator->translations, page, jump, offset))
        return;
    struct detour detour = begin_detour(translator, &translator->translations->cold);
    emit_leaving(translator, page, LEAVE_TO_JUMP, offset);
    aim(jump, end_detour(translator, &detour));
}

static void emit_go_to_other_page(struct translator *translator, int64_t offset) {
    const struct surroundings *around = translator->surroundings;
    struct translated_page *page = jumps_page(around->jumps, around->page_address + offset);
    int32_t inside = (int32_t)((uint64_t)offset % PAGE_BYTES);
    if (!page) {
        emit_code_address(translator, POINTER, offset);
        emit_look_up(translator);
        return;
    }
    struct detour detour = begin_detour(translator, &translator->translations->cold);
    emit_code_address(translator, POINTER, offset);
    emit_look_up(translator);
    const uint8_t *miss = end_detour(translator, &detour);
    emit_page_check(translator, page, offset - inside, miss);
    if (!is_in_window(page))
        emit(translator->out, WIDE | OP_STORE, POINTER, CONTEXT(page_address));
    emit_link(translator, ALWAYS, page, inside);
}

void emit_go_to(struct translator *translator, int64_t offset, size_t unused_steps) {
    flags_to_context(translator);
    emit_offset(translator->out, BUDGET, BUDGET, budget_for(unused_steps));
    if (is_in_page(offset))
        emit_link(translator, ALWAYS, translator->page, offset);
    else
        emit_go_to_other_page(translator, offset);
}

static void emit_edge(struct translator *translator, bool jumps) {
    const struct decoded *decoded = &translator->step->decoded;
    struct coverage *coverage = translator->page->coverage;
    uint64_t end = decoded_end(decoded);
    if (coverage)
        emit_mark(translator->out,
                  &coverage->is_taken[edge_of(end, decoded_branch_target(decoded) - end, jumps)]);
}

// The way of a branch that is not the plan's.
static void emit_other_way(struct translator *translator) {
    const struct decoded *decoded = &translator->step->decoded;
    uint64_t offset =
        translator->step->is_followed ? decoded_end(decoded) : decoded_branch_target(decoded);
    emit_edge(translator, !translator->step->is_followed);
    emit_go_to(translator, (int64_t)offset, steps_from_here(translator) - 1);
}

// A branch backwards, or one that ends its plan, is likely to be taken, so its path is kept in
// line.
void emit_branch_if(struct translator *translator) {
    const struct step *step = translator->step;
    int64_t target = (int64_t)decoded_branch_target(&step->decoded);
    unsigned condition = (step->decoded.info.opcode & 15) ^ step->is_followed;
    bool is_last = steps_from_here(translator) == 1;
    bool is_likely = !step->is_followed && (target <= (int64_t)step->decoded.address || is_last);
    flags_before_step(translator);
    if (is_likely && is_last && is_in_page(target) && !translator->flags.junk &&
        !translator->page->coverage) {
        flags_to_context(translator); // once for both ways
        emit_link(translator, condition, translator->page, target);
        return;
    }
    uint8_t *jump = emit_jump(translator->out, condition ^ is_likely, NULL);
    struct flag_state flags = translator->flags;
    if (is_likely) {
        emit_other_way(translator);
        translator->flags = flags;
        aim(jump, translator->out->at);
    } else {
        translator->side_exits[translator->side_exit_count++] =
            (struct side_exit){translator->step, flags, jump};
    }
    emit_edge(translator, step->is_followed);
}

void emit_side_exits(struct translator *translator) {
    for (size_t i = 0; i < translator->side_exit_count; i++) {
        const struct side_exit *exit = &translator->side_exits[i];
        translator->step = exit->step;
        translator->flags = exit->flags;
        aim(exit->jump_end, translator->out->at);
        emit_other_way(translator);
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

// Where a jump to the address in the pointer register, popping so many bytes, goes on if that is
// not known. A known address is canonical.
static const uint8_t *make_unknown_jump(struct translator *translator, int32_t popped,
                                        const uint8_t *gate) {
    prepare_way_out(translator);
    struct detour detour = begin_detour(translator, &translator->translations->cold);
    emit_canonical_check(translator);
    emit_move_stack(translator, popped);
    emit_jump(translator->out, ALWAYS, gate);
    return end_detour(translator, &detour);
}

static void emit_indirect_jump(struct translator *translator) {
    unsigned half = own_half(translator);
    emit_find_target(
        translator->out, half,
        make_unknown_jump(translator, 0, translator->translations->gates.look_up[half]));
    enter_target(translator);
}

static void emit_return_slot(struct emitter *out, unsigned number) {
    emit(out, OP_LOAD, number, guest_register(RSP));
    emit_arithmetic(out, 0, ALU_AND, in_register(number), (RETURN_ENTRIES - 1) * sizeof(uint64_t));
}

// The host's call goes just past the code that its return comes back to.
static void emit_push_return(struct translator *translator, struct place top) {
    struct emitter *out = translator->out;
    unsigned half = own_half(translator);
    int32_t offset = (int32_t)decoded_end(&translator->step->decoded);
    emit_code_address(translator, SCRATCH, offset);
    emit(out, WIDE | OP_STORE, SCRATCH, top);
    emit_move_stack(translator, -8);
    if (!is_in_page(offset)) // and so perhaps not canonical
        return;
    emit_return_slot(out, POINTER);
    emit(out, WIDE | OP_STORE, SCRATCH, JUMPS(half, returns[0].tag, POINTER, 1));
    emit_call(out, out->at);
    uint8_t *call_end = out->at;
    if (!is_in_window(translator->page)) {
        emit_offset(out, POINTER, POINTER, -offset);
        emit(out, WIDE | OP_STORE, POINTER, CONTEXT(page_address));
    }
    emit_go_to(translator, offset, 0);
    aim(call_end, out->at);
    emit(out, OP_POP_TO_PLACE, 0, JUMPS(half, returns[0].code, POINTER, 1));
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
        emit_indirect_jump(translator);
        return;
    }
    emit(translator->out, WIDE | OP_STORE, POINTER, CONTEXT(target));
    emit_canonical_check(translator);
    emit_push_return(translator, emit_push_check(translator));
    emit_move(translator->out, POINTER, CONTEXT(target));
    emit_look_up(translator);
}

void emit_return(struct translator *translator) {
    struct emitter *out = translator->out;
    unsigned half = own_half(translator);
    flags_settle(translator);
    emit_move(out, POINTER, emit_reference(translator));
    emit_return_slot(out, SCRATCH);
    emit(out, WIDE | OP_COMPARE_REGISTER, POINTER, JUMPS(half, returns[0].tag, SCRATCH, 1));
    emit_jump(out, IF_UNEQUAL,
              make_unknown_jump(translator, 8, translator->translations->gates.jump[half]));
    emit_move_stack(translator, 8);
    emit(out, OP_PUSH_PLACE, PUSH_DIGIT, JUMPS(half, returns[0].code, SCRATCH, 1));
    emit_short(out, OP_RETURN, 0);
}
