// Intel SDM volume 3, sections 6.14 and 6.15.
#include "vmm/engines/interp/exceptions.h"

#include "vmm/engines/interp/run.h"
#include "vmm/engines/interp/segments.h"

enum {
    WITH_ERROR_CODE = 1 << VECTOR_DOUBLE_FAULT | 1 << VECTOR_INVALID_TASK |
                      1 << VECTOR_NOT_PRESENT | 1 << VECTOR_STACK | 1 << VECTOR_PROTECTION |
                      1 << VECTOR_PAGE_FAULT | 1 << VECTOR_ALIGNMENT,
    CONTRIBUTORY = 1 << VECTOR_DIVIDE | 1 << VECTOR_INVALID_TASK | 1 << VECTOR_NOT_PRESENT |
                   1 << VECTOR_STACK | 1 << VECTOR_PROTECTION,
    INTERRUPT_GATE = 0xe,
    TRAP_GATE = 0xf,
    TASK_STACKS = 4,            // offsets in the task-state segment
    TASK_INTERRUPT_STACKS = 28, // as if there were a stack number 0
};

void raise_exception(struct interp *cpu, unsigned vector, uint64_t error_code) {
    cpu->exception.vector = vector;
    cpu->exception.error_code = error_code;
    longjmp(cpu->on_exception, 1);
}

void raise_invalid_opcode(struct interp *cpu, const struct instruction *instruction) {
    (void)instruction;
    raise_exception(cpu, VECTOR_INVALID_OPCODE, 0);
}

static uint64_t task_stack(struct interp *cpu, uint64_t offset) {
    if (offset + 7 > cpu->system->task.limit)
        raise_exception(cpu, VECTOR_INVALID_TASK, cpu->system->task.selector);
    return load_system(cpu, cpu->system->task.base + offset, 8);
}

void enter_interrupt(struct interp *cpu, unsigned vector, enum interrupt_origin origin,
                     uint64_t error_code) {
    struct system_cpu *system = cpu->system;
    uint64_t offset = (uint64_t)vector * 16,
             culprit = vector * 8 + 2 + (origin != FROM_INSTRUCTION);
    uint64_t gate =
        offset + 15 <= system->idt.limit ? load_system(cpu, system->idt.base + offset, 8) : 0;
    unsigned type = descriptor_type(gate);
    if ((type != INTERRUPT_GATE && type != TRAP_GATE) ||
        (origin == FROM_INSTRUCTION && descriptor_privilege(gate) < privilege(cpu)))
        raise_exception(cpu, VECTOR_PROTECTION, culprit);
    if (!(gate & DESCRIPTOR_PRESENT))
        raise_exception(cpu, VECTOR_NOT_PRESENT, culprit);
    uint64_t target = (gate & 0xffff) | (gate >> 48) << 16 |
                      load_system(cpu, system->idt.base + offset + 8, 4) << 32;
    uint16_t selector = gate >> 16;
    uint64_t level = descriptor_privilege(code_descriptor(cpu, selector)),
             stack_number = gate >> 32 & 7;
    if (level > privilege(cpu))
        raise_exception(cpu, VECTOR_PROTECTION, selector & ~3);

    bool is_inner = level < privilege(cpu);
    uint64_t stack = stack_number ? task_stack(cpu, TASK_INTERRUPT_STACKS + 8 * stack_number)
                     : is_inner   ? task_stack(cpu, TASK_STACKS + 8 * level)
                                  : cpu->gpr[RSP];
    const uint64_t frame[] = {error_code,    cpu->gpr[RIP],
                              system->cs,    cpu->flags | (origin == FROM_FAULT ? FLAG_RF : 0),
                              cpu->gpr[RSP], system->ss};
    size_t skipped = origin == FROM_FAULT && WITH_ERROR_CODE >> vector & 1 ? 0 : 1,
           size = sizeof frame - skipped * sizeof *frame;
    stack = (stack & ~UINT64_C(15)) - size;
    store_system(cpu, stack, frame + skipped, size);
    if (is_inner)
        interp_notice(cpu, origin == FROM_INSTRUCTION ? WATCH_TRAP : WATCH_DIVERTED);

    cpu->gpr[RSP] = stack;
    cpu->gpr[RIP] = target;
    cpu->flags &= ~(FLAG_TF | FLAG_NT | FLAG_RF | (type == INTERRUPT_GATE ? FLAG_IF : 0));
    system->is_halted = system->interrupt_shadow = false;
    set_code_and_stack(cpu, (selector & ~3) | level, is_inner ? level : system->ss);
}

static bool is_double_fault(int first, unsigned second) {
    if (first == VECTOR_PAGE_FAULT)
        return second == VECTOR_PAGE_FAULT || CONTRIBUTORY >> second & 1;
    return first >= 0 && CONTRIBUTORY >> first & 1 && CONTRIBUTORY >> second & 1;
}

bool deliver_exception(struct interp *cpu) {
    struct exception exception = cpu->exception;
    if (exception.vector == VECTOR_PAGE_FAULT)
        cpu->system->cr2 = exception.address;
    if (exception.vector == VECTOR_INVALID_OPCODE && privilege(cpu) == 3 &&
        cpu->engine.board->saw_invalid_opcode)
        cpu->engine.board->saw_invalid_opcode(cpu->engine.hooks.context, cpu->gpr[RIP]);
    if (cpu->delivering == VECTOR_DOUBLE_FAULT)
        return false;
    if (is_double_fault(cpu->delivering, exception.vector))
        exception = (struct exception){.vector = VECTOR_DOUBLE_FAULT};
    cpu->delivering = (int)exception.vector;
    enter_interrupt(cpu, exception.vector,
                    exception.vector == VECTOR_DEBUG ? FROM_TRAP : FROM_FAULT,
                    exception.error_code);
    cpu->delivering = -1;
    return true;
}
