#include "vmm/translate/plan.h"

// A wider group would cross a page boundary, and so fail its check, too often.
enum { MAX_GROUP_BYTES = 256 };

static bool is_sti(const struct step *step) {
    return step->decoded.info.mnemonic == ZYDIS_MNEMONIC_STI;
}

// Where the interpreter may take over, or a jump leaves, the flags must be known exactly.
static bool looks_at_flags(const struct step *step) {
    return step->leads_group || step->reference.must_be_aligned || step->loads_vectors ||
           step->divides || step->flags_read || step->action >= ACTION_PUSH_FLAGS;
}

static bool replaces_flags(const struct step *step) {
    return step->effect == FLAGS_SET || step->effect == FLAGS_SHIFTED ||
           step->effect == FLAGS_PRODUCT;
}

// Returns the first step whose flags would be seen but cannot be made exact, or the count.
static size_t find_seen_flags(struct plan *plan) {
    size_t first_inexact = plan->count;
    bool are_seen = true;
    for (size_t i = plan->count; i-- > 0;) {
        struct step *step = &plan->steps[i];
        step->flags_are_seen = are_seen;
        if (are_seen && step->effect == FLAGS_UNKNOWN)
            first_inexact = i;
        are_seen = looks_at_flags(step) || (are_seen && !replaces_flags(step));
    }
    return first_inexact;
}

// How far a step moves RSP, if it does nothing else to it.
static bool moves_stack_by(const struct step *step, int64_t *distance) {
    const struct decoded *decoded = &step->decoded;
    ZydisMnemonic mnemonic = decoded->info.mnemonic;
    *distance = step->action == ACTION_POP ? 8 : -8;
    if (step->action == ACTION_PUSH || step->action == ACTION_POP)
        return true;
    if ((mnemonic != ZYDIS_MNEMONIC_ADD && mnemonic != ZYDIS_MNEMONIC_SUB) ||
        decoded->info.operand_width != 64 ||
        decoded->operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return false;
    *distance = mnemonic == ZYDIS_MNEMONIC_ADD ? decoded->operands[1].imm.value.s
                                               : -decoded->operands[1].imm.value.s;
    return true;
}

static bool try_to_join(struct step *leader, const struct step *step, int64_t moved) {
    const struct reference *first = &leader->reference, *next = &step->reference;
    int64_t low = next->displacement + moved, high = low + next->size;
    struct group wider = {low < leader->group.low ? low : leader->group.low,
                          high > leader->group.high ? high : leader->group.high,
                          leader->group.writes || next->writes};
    if (first->base != next->base || first->index != next->index || first->scale != next->scale ||
        first->segment != next->segment || wider.high - wider.low > MAX_GROUP_BYTES)
        return false;
    leader->group = wider;
    return true;
}

// A group lasts while its address stays in the pointer register. It ends at a branch, since a write
// beyond one may be to a page that is never writable when the branch is taken.
static void find_groups(struct plan *plan) {
    struct step *leader = NULL;
    int64_t moved = 0, distance;
    bool has_vectors = false;
    for (struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
        step->loads_vectors = step->needs_vectors && !has_vectors;
        has_vectors |= step->needs_vectors;
        if (step->loads_vectors || step->needs_pointer_register || step->action == ACTION_BRANCH_IF)
            leader = NULL;
        step->leads_group = step->reference.size && !(leader && try_to_join(leader, step, moved));
        if (step->leads_group) {
            leader = step;
            moved = 0;
            step->group = (struct group){step->reference.displacement,
                                         step->reference.displacement + step->reference.size,
                                         step->reference.writes};
        }
        if (leader && step->reference.size)
            step->offset_in_group =
                (int32_t)(step->reference.displacement + moved - leader->reference.displacement);
        unsigned used = leader ? 1 << leader->reference.base | 1 << leader->reference.index : 0;
        if ((step->registers_written & used) == 1 << RSP && moves_stack_by(step, &distance))
            moved += distance;
        else if (step->registers_written & used)
            leader = NULL;
    }
}

static void read_steps(struct plan *plan, const struct translations *translations,
                       const struct translated_page *page, unsigned offset) {
    plan->ends_at_refusal = false;
    for (plan->count = 0; plan->count < MAX_STEPS && offset < PAGE_BYTES;) {
        struct step *step = &plan->steps[plan->count];
        memset(&step->action, 0, sizeof *step - offsetof(struct step, action));
        if (!decode(&step->decoded, offset, page->bytes + offset, PAGE_BYTES - offset) ||
            !step_classify(step, page->privilege, translations->has_zero_counts)) {
            plan->ends_at_refusal = true;
            break;
        }
        plan->count++;
        offset = decoded_end(&step->decoded);
        if (step->action >= ACTION_JUMP)
            break;
    }
    plan->end = offset;
}

void plan_make(struct plan *plan, const struct translations *translations,
               const struct translated_page *page, unsigned offset) {
    read_steps(plan, translations, page, offset);
    for (;;) {
        find_groups(plan);
        size_t kept = find_seen_flags(plan);
        // STI's shadow is not kept, so the next instruction has to be paid for with it.
        if (kept && is_sti(&plan->steps[kept - 1]))
            kept--;
        if (kept == plan->count)
            return;
        plan->count = kept;
        plan->end = plan->steps[kept].decoded.address;
        plan->ends_at_refusal = true;
    }
}
