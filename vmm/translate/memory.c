// Every access to guest memory is made here: an inline look into the interpreter's TLB, which gives
// a host pointer that is good for a whole group of references.
#include "vmm/translate/translator.h"

enum { ENTRY_SHIFT = 5 };
_Static_assert(sizeof(struct tlb_entry) == 1 << ENTRY_SHIFT, "the index is made by shifting");

void emit_address(struct translator *translator, unsigned number, const struct reference *reference,
                  int64_t extra) {
    struct emitter *out = translator->out;
    struct place sum = at_offset(SCRATCH, (int32_t)(reference->displacement + extra));
    if (reference->base == RIP)
        emit_move(out, SCRATCH, CONTEXT(page_address));
    else if (reference->base != ZERO)
        sum.base = emit_get(translator, reference->base, SCRATCH);
    else if (reference->segment == ES)
        emit_constant(out, SCRATCH, 0);
    if (reference->segment != ES) {
        unsigned holder = reference->base == ZERO ? SCRATCH : POINTER;
        emit_move(out, holder, reference->segment == FS ? CONTEXT(fs_base) : CONTEXT(gs_base));
        if (holder == POINTER)
            emit(out, WIDE | OP_LEA, SCRATCH, (struct place){true, sum.base, POINTER, 0, 0});
        sum.base = SCRATCH;
    }
    if (reference->index == ZERO) {
        emit_offset(out, number, sum.base, sum.displacement);
        return;
    }
    sum.index = emit_get(translator, reference->index, POINTER);
    sum.scale = reference->scale;
    emit(out, WIDE | OP_LEA, number, sum);
}

// The distance from the tag is the offset in the page if it is the right page, and huge otherwise.
void emit_check(struct translator *translator, const struct reference *reference,
                struct group group) {
    struct emitter *out = translator->out;
    size_t tlb = offsetof(struct context, cpu.mmu.entries) +
                 (translator->page->privilege == 3 ? TLB_ENTRIES << ENTRY_SHIFT : 0);
    struct place tag = {true, RSP, SCRATCH, 0,
                        (int32_t)(tlb + (group.writes ? offsetof(struct tlb_entry, write_tag)
                                                      : offsetof(struct tlb_entry, read_tag)))};
    struct place bytes = {true, RSP, SCRATCH, 0,
                          (int32_t)(tlb + offsetof(struct tlb_entry, bytes))};
    flags_before_check(translator);
    emit_address(translator, POINTER, reference, group.low - reference->displacement);
    emit(out, OP_LOAD, SCRATCH, in_register(POINTER));
    emit_shift(out, 0, SHIFT_RIGHT, SCRATCH, 12 - ENTRY_SHIFT);
    emit_short(out, ALU_AND << 3 | 5, 0); // and eax
    emit_number(out, (TLB_ENTRIES - 1) << ENTRY_SHIFT, 4);
    emit(out, WIDE | OP_SUB_FROM_REGISTER, POINTER, tag);
    emit_arithmetic(out, WIDE, ALU_CMP, in_register(POINTER),
                    (int32_t)(PAGE_BYTES - (group.high - group.low)));
    leave_if(translator, IF_ABOVE);
    emit(out, WIDE | OP_ADD_TO_REGISTER, POINTER, bytes);
}

struct place emit_reference(struct translator *translator) {
    const struct step *step = translator->step;
    if (step->leads_group) {
        emit_check(translator, &step->reference, step->group);
        translator->leader_offset = (int32_t)(step->reference.displacement - step->group.low);
    }
    struct place place = at_offset(POINTER, translator->leader_offset + step->offset_in_group);
    if (step->reference.must_be_aligned) { // host pages are aligned as the guest's are
        flags_before_check(translator);
        emit(translator->out, OP_LEA, SCRATCH, place);
        emit_number(translator->out, 0x0fa8, 2); // test al, 15
        leave_if(translator, IF_UNEQUAL);
    }
    return place;
}
