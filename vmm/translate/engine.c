// The dispatcher: finds or makes the translation for RIP, runs it, and says what the interpreter is
// to do next.
#include "vmm/translate/translator.h"

#include "vmm/base/allocate.h"
#include "vmm/interp/interp.h"

#include <sys/mman.h>

enum {

    SIGNAL_STACK_BYTES = 128 << 10,
    MXCSR_MASKS = 0x1f80,
};

struct soft {
    uint8_t
        signal_stack[SIGNAL_STACK_BYTES]; // RSP points at the context, and signals land below it
    struct context context;
    struct engine_operations operations;
    struct translations *translations;
    uint64_t epoch, generation; // of the cache and the TLB, as the jump table knows them
    uint16_t filled[2 * JUMP_ENTRIES];
    size_t filled_count;
};

static struct soft *soft_of(struct interp *cpu) {
    return (struct soft *)((uint8_t *)cpu - offsetof(struct soft, context.cpu));
}

static void clear_jump(struct soft *soft, size_t slot) {
    soft->context.jumps[slot] = (struct jump_entry){.tag = no_tag(slot)};
}

// The jump table is a part of the TLB, and goes with it.
static void drop_stale(struct soft *soft) {
    struct mmu *mmu = &soft->context.cpu.mmu;
    for (size_t i = 0; soft->epoch != soft->translations->epoch && i < mmu->frames.all.count; i++)
        mmu->frames.all.items[i]->translated = NULL;
    while (soft->filled_count)
        clear_jump(soft, soft->filled[--soft->filled_count]);
    soft->epoch = soft->translations->epoch;
    soft->generation = mmu->generation;
}

// NULL while a page that keeps changing is left to the interpreter.
static struct translated_page *find_page(struct soft *soft, uint64_t rip) {
    struct interp *cpu = &soft->context.cpu;
    size_t slot = rip / PAGE_BYTES % JUMP_ENTRIES + (privilege(cpu) == 3 ? JUMP_ENTRIES : 0);
    struct jump_entry *jump = &soft->context.jumps[slot];
    if (jump->tag == page_floor(rip))
        return (struct translated_page *)jump->entries;
    struct page_frame *frame = mmu_fetch(cpu, rip);
    if (frame->rest && frame->rest--)
        return NULL;
    if (frame->translated && frame->translated->privilege != privilege(cpu))
        return NULL;
    if (!frame->translated) {
        frame->translated = translations_page(soft->translations, frame->bytes, privilege(cpu));
        mmu_protect(&cpu->mmu, frame);
    }
    if (!jump->entries)
        soft->filled[soft->filled_count++] = slot;
    *jump = (struct jump_entry){page_floor(rip), frame->translated->entries};
    return frame->translated;
}

static const uint8_t *find_code(struct soft *soft, uint64_t rip) {
    translations_make_room(soft->translations);
    if (soft->epoch != soft->translations->epoch ||
        soft->generation != soft->context.cpu.mmu.generation)
        drop_stale(soft);
    struct translated_page *page = find_page(soft, rip);
    unsigned offset = rip % PAGE_BYTES;
    if (page && !translation_at(page, offset) &&
        ++page->visits[offset] >= VISITS_BEFORE_TRANSLATING)
        translate(soft->translations, page, offset);
    return page ? translation_at(page, offset) : NULL;
}

// With an exception unmasked, an instruction could fault.
static bool may_run_vectors(const struct interp *cpu) {
    return !(cpu->system->cr0 & (CR0_EM | CR0_TS)) && cpu->system->cr4 & CR4_OSFXSR &&
           (cpu->registers->fpu.mxcsr & ~0xe07f) == MXCSR_MASKS;
}

static enum leaving run_code(struct soft *soft, const uint8_t *code, uint64_t limit) {
    struct context *context = &soft->context;
    struct interp *cpu = &context->cpu;
    context->overflow = (cpu->flags & FLAG_OF) != 0;
    context->status = cpu->flags;
    cpu->flags &= ~FLAGS_STATUS;
    context->vector_state = may_run_vectors(cpu) ? VECTORS_IN_MEMORY : VECTORS_FORBIDDEN;
    context->vectors = cpu->registers->fpu.xmm;
    context->guest_mxcsr = cpu->registers->fpu.mxcsr;
    context->fs_base = cpu->registers->fs_base;
    context->gs_base = cpu->registers->gs_base;
    context->page_address = page_floor(cpu->gpr[RIP]);
    context->budget = limit;

    int32_t result = soft->translations->gates.enter(context, code);

    cpu->budget -= limit - context->budget;
    cpu->registers->fpu.mxcsr = context->guest_mxcsr;
    cpu->flags |= (context->status & FLAGS_STATUS) | (context->overflow ? FLAG_OF : 0);
    cpu->gpr[RIP] =
        result == LEAVE_TO_TARGET ? context->target : context->page_address + result / 4;
    return result % 4;
}

static uint64_t accelerate(struct interp *cpu, uint64_t limit) {
    const uint8_t *code = find_code(soft_of(cpu), cpu->gpr[RIP]);
    enum leaving why = code ? run_code(soft_of(cpu), code, limit) : LEAVE_FOR_BLOCK;
    return why == LEAVE_FOR_BLOCK ? NO_LIMIT : why == LEAVE_FOR_INSTRUCTION ? 1 : 0;
}

static void destroy(struct engine *engine) {
    struct interp *cpu = (struct interp *)engine;
    interp_finish(cpu);
    munmap(soft_of(cpu), page_ceiling(sizeof(struct soft)));
}

struct engine *soft_engine_create(struct translations *translations, struct store *store,
                                  const volatile sig_atomic_t *ticks) {
    struct soft *soft = reserve(page_ceiling(sizeof *soft));
    struct interp *cpu = &soft->context.cpu;
    interp_start(cpu, store, ticks);
    soft->operations = *cpu->engine.operations;
    soft->operations.name = "soft";
    soft->operations.destroy = destroy;
    cpu->engine.operations = &soft->operations;
    cpu->accelerate = translations ? accelerate : NULL;
    soft->translations = translations;
    for (size_t slot = 0; slot < COUNT_OF(soft->context.jumps); slot++)
        clear_jump(soft, slot);
    return &cpu->engine;
}
