#include "t/differential/interpreted.h"

#include "vmm/base/allocate.h"
#include "vmm/engines/interp/interp.h"
#include "vmm/engines/soft/soft.h"

#include <stdio.h>
#include <stdlib.h>

struct interpreter {
    struct store *store;
    struct translations *translations;
    struct engine *engine;
    struct regions regions;
    struct cpu cpu;
    sig_atomic_t ticks;
};

static unsigned keep_rights(void *context, uint64_t page, unsigned rights) {
    (void)context, (void)page;
    return rights;
}

static bool carry_on(void *context, const struct cpu *sample) {
    (void)context, (void)sample;
    return false;
}

static void ignore_count(void *context, uint64_t instructions) {
    (void)context, (void)instructions;
}

struct interpreter *interpreter_create(bool translates, bool is_v3) {
    struct interpreter *interpreter = allocate(sizeof *interpreter);
    struct regions *regions = &interpreter->regions;
    regions_set(regions, CODE_START, CODE_START + PAGE_BYTES, REGION_MAPPED | RIGHTS_ALL);
    regions_set(regions, DATA_START, READ_ONLY_START, REGION_MAPPED | RIGHT_READ | RIGHT_WRITE);
    regions_set(regions, READ_ONLY_START, DATA_END, REGION_MAPPED | RIGHT_READ);
    interpreter->store = store_create();
    interpreter->translations = translates ? translations_create() : NULL;
    interpreter->engine =
        translates
            ? soft_engine_create(interpreter->translations, interpreter->store, &interpreter->ticks)
            : interp_engine_create(interpreter->store, &interpreter->ticks);
    interpreter->engine->translates_all = true;
    interpreter->engine->is_v3 = is_v3;
    interpreter->engine->regions = regions;
    interpreter->engine->hooks = (struct engine_hooks){
        .narrow_rights = keep_rights, .interrupted = carry_on, .count = ignore_count};
    return interpreter;
}

void interpreter_destroy(struct interpreter *interpreter) {
    interpreter->engine->operations->destroy(interpreter->engine);
    if (interpreter->translations)
        translations_destroy(interpreter->translations);
    store_destroy(interpreter->store);
    free(interpreter);
}

static void load_memory(struct engine *engine, const struct trial *trial) {
    uint8_t *code = engine->operations->write_page(engine, CODE_START / PAGE_BYTES, true);
    memcpy(code + INSTRUCTION_ADDRESS - CODE_START, trial->bytes, sizeof trial->bytes);
    code[INSTRUCTION_ADDRESS - CODE_START + sizeof trial->bytes] = OPCODE_INT3;
    for (uint64_t at = 0; at < DATA_BYTES; at += PAGE_BYTES)
        memcpy(engine->operations->write_page(engine, (DATA_START + at) / PAGE_BYTES, true),
               trial->before.data + at, PAGE_BYTES);
    // Translated code leaves what is not in the TLB to the interpreter.
    engine->operations->demand(engine, DATA_START, DATA_BYTES, RIGHT_READ);
}

static void load_registers(struct cpu *cpu, const struct trial *trial) {
    memcpy(cpu->gpr, trial->before.gpr, sizeof cpu->gpr);
    cpu->rip = trial->before.rip;
    cpu->rflags = trial->before.flags;
    cpu->fpu = trial->before.fpu;
    memcpy(cpu->extensions.ymm_high, trial->before.ymm_high, sizeof trial->before.ymm_high);
    cpu->fs_base = trial->fs_base;
    cpu->gs_base = GS_BASE;
}

// A repeated string instruction may count as many.
static struct engine_exit run_instruction(struct engine *engine, struct cpu *cpu, bool repeats) {
    struct engine_exit ending;
    struct error error;
    unsigned steps = repeats ? 2 * DATA_BYTES : 1;
    do {
        if (!engine->operations->run(engine, cpu, 1, &ending, &error)) {
            printf("Bail out! %s\n", error.message);
            exit(EXIT_FAILURE);
        }
    } while (--steps && ending.kind == EXIT_STEPPED && cpu->rip == INSTRUCTION_ADDRESS);
    engine->operations->release_cpu(engine);
    return ending;
}

void interpreter_run(struct interpreter *interpreter, const struct trial *trial,
                     struct snapshot *after) {
    struct engine *engine = interpreter->engine;
    struct cpu *cpu = &interpreter->cpu;
    load_memory(engine, trial);
    load_registers(cpu, trial);
    struct engine_exit ending = run_instruction(engine, cpu, is_repeated(&trial->decoded));
    memcpy(after->gpr, cpu->gpr, sizeof after->gpr);
    after->rip = cpu->rip;
    after->flags = cpu->rflags;
    after->fpu = cpu->fpu;
    memcpy(after->ymm_high, cpu->extensions.ymm_high, sizeof after->ymm_high);
    after->vector = ending.kind == EXIT_EXCEPTION ? (int)ending.vector : NO_EXCEPTION;
    after->fault_address = after->vector == VECTOR_PAGE_FAULT ? ending.address : 0;
    after->fault_access = after->vector == VECTOR_PAGE_FAULT ? ending.access : 0;
    for (uint64_t at = 0; at < DATA_BYTES; at += PAGE_BYTES)
        memcpy(after->data + at,
               engine->operations->read_page(engine, (DATA_START + at) / PAGE_BYTES), PAGE_BYTES);
}
