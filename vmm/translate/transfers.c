// The ways out of a translation. Within a page they are direct jumps. To another page they go
// through the jump table, which holds what the TLB would say of that page.
#include "vmm/translate/translator.h"

enum { JUMP_SHIFT = 4, OP_INDIRECT = 0xff, INDIRECT_JUMP = 4 };
_Static_assert(sizeof(struct jump_entry) == 1 << JUMP_SHIFT, "the index is made by shifting");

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
    emit_constant(translator->out, SCRATCH, (uint32_t)(offset * 4 + why));
    emit_jump(translator->out, ALWAYS, translator->translations->gates.leave);
}

void leave_if(struct translator *translator, unsigned condition) {
    if (!translator->way_out) {
        struct detour detour = begin_detour(translator, &translator->translations->cold);
        flags_to_context(translator);
        emit_offset(translator->out, BUDGET, BUDGET, (int32_t)steps_from_here(translator));
        emit_leaving(translator, LEAVE_FOR_BLOCK, (int64_t)translator->step->decoded.address);
        translator->way_out = end_detour(translator, &detour);
    }
    emit_jump(translator->out, condition, translator->way_out);
}

// Jumps to the address in the pointer register. An offset with no translation has entry 0.
static void emit_look_up(struct translator *translator) {
    struct emitter *out = translator->out;
    const uint8_t *miss = translator->translations->gates.leave_to_target;
    int32_t table = (int32_t)(offsetof(struct context, jumps) +
                              (translator->page->privilege == 3 ? JUMP_ENTRIES << JUMP_SHIFT : 0));
    emit(out, WIDE | OP_STORE, POINTER, CONTEXT(target));
    emit(out, OP_LOAD, SCRATCH, in_register(POINTER));
    emit_shift(out, 0, SHIFT_RIGHT, SCRATCH, 12 - JUMP_SHIFT);
    emit_arithmetic(out, 0, ALU_AND, in_register(SCRATCH), (JUMP_ENTRIES - 1) << JUMP_SHIFT);
    emit(out, WIDE | OP_SUB_FROM_REGISTER, POINTER, (struct place){true, RSP, SCRATCH, 0, table});
    emit_arithmetic(out, WIDE, ALU_CMP, in_register(POINTER), PAGE_BYTES);
    emit_jump(out, IF_NOT_BELOW, miss);
    emit_move(out, SCRATCH,
              (struct place){true, RSP, SCRATCH, 0,
                             table + (int32_t)offsetof(struct jump_entry, entries)});
    emit(out, OP_LOAD, SCRATCH, (struct place){true, SCRATCH, POINTER, 2, 0});
    emit_move(out, POINTER, CONTEXT(target));
    emit_arithmetic(out, WIDE, ALU_AND, in_register(POINTER), -(int32_t)PAGE_BYTES);
    emit(out, WIDE | OP_STORE, POINTER, CONTEXT(page_address));
    emit(out, OP_TEST, SCRATCH, in_register(SCRATCH));
    emit_jump(out, IF_EQUAL, miss);
    emit(out, OP_INDIRECT, INDIRECT_JUMP, in_register(SCRATCH));
}

static void emit_code_address(struct translator *translator, unsigned number, int64_t offset) {
    emit_move(translator->out, number, CONTEXT(page_address));
    if (offset != (int32_t)offset) { // a branch may reach a page further than a displacement
        emit_offset(translator->out, number, number, (int32_t)(offset / 2));
        offset -= offset / 2;
    }
    emit_offset(translator->out, number, number, (int32_t)offset);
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
    emit_offset(translator->out, BUDGET, BUDGET, (int32_t)unused_steps);
    if (is_in_page(offset)) {
        emit_link(translator, ALWAYS, offset);
        return;
    }
    emit_code_address(translator, POINTER, offset);
    emit_look_up(translator);
}

// A branch backwards is likely to be taken, so its path is kept in line.
void emit_branch_if(struct translator *translator) {
    const struct decoded *decoded = &translator->step->decoded;
    unsigned condition = decoded->info.opcode & 15;
    int64_t target = (int64_t)decoded_branch_target(decoded);
    flags_before_step(translator);
    bool is_likely = target <= (int64_t)decoded->address;
    uint8_t *jump = emit_jump(translator->out, condition ^ is_likely, NULL);
    struct detour detour =
        begin_detour(translator, is_likely ? translator->out : &translator->translations->cold);
    emit_go_to(translator, target, steps_from_here(translator) - 1);
    const uint8_t *taken = end_detour(translator, &detour);
    aim(jump, is_likely ? translator->out->at : taken);
}

// Reads a target into the context. It is the branch that faults if it is not canonical.
static void emit_target(struct translator *translator, struct place source) {
    struct emitter *out = translator->out;
    emit_move(out, SCRATCH, source);
    emit(out, WIDE | OP_STORE, SCRATCH, CONTEXT(target));
    emit_shift(out, WIDE, SHIFT_SIGNED, SCRATCH, 47);
    emit_arithmetic(out, 0, ALU_ADD, in_register(SCRATCH), 1);
    emit_arithmetic(out, 0, ALU_CMP, in_register(SCRATCH), 1);
    leave_if(translator, IF_ABOVE);
}

static void emit_push_return(struct translator *translator, struct place top) {
    emit_code_address(translator, SCRATCH, (int64_t)decoded_end(&translator->step->decoded));
    emit(translator->out, WIDE | OP_STORE, SCRATCH, top);
    emit_move_stack(translator, -8);
}

static void settle_flags(struct translator *translator) {
    flags_to_context(translator);
    translator->flags = (struct flag_state){.in_context = true};
}

void emit_jump_or_call(struct translator *translator) {
    const struct step *step = translator->step;
    const ZydisDecodedOperand *operand = &step->decoded.operands[0];
    settle_flags(translator);
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        if (step->action == ACTION_CALL)
            emit_push_return(translator, emit_reference(translator));
        emit_go_to(translator, (int64_t)decoded_branch_target(&step->decoded), 0);
        return;
    }
    emit_target(translator, step->reference.size ? emit_reference(translator)
                                                 : guest_register(gpr_index(operand->reg.value)));
    if (step->action == ACTION_CALL) {
        emit_check(translator, &(struct reference){.base = RSP, .index = ZERO},
                   (struct group){-8, 0, true});
        emit_push_return(translator, at_offset(POINTER, 0));
    }
    emit_move(translator->out, POINTER, CONTEXT(target));
    emit_look_up(translator);
}

void emit_return(struct translator *translator) {
    settle_flags(translator);
    struct place top = emit_reference(translator);
    emit_target(translator, top);
    emit_move_stack(translator, 8);
    emit_move(translator->out, POINTER, top);
    emit_look_up(translator);
}
