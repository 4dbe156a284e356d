// Ways into and out of the kernel, the interrupt flag, ports, and what is asked of the board.
#include "guest/dejavm.h"
#include "vmm/engines/interp/exceptions.h"
#include "vmm/engines/interp/forms.h"
#include "vmm/engines/interp/run.h"
#include "vmm/engines/interp/segments.h"

enum { TASK_PORT_MAP = 102 };

static void hypercall(struct interp *cpu) {
    const uint64_t arguments[] = {cpu->gpr[RDI], cpu->gpr[RSI], cpu->gpr[RDX], cpu->gpr[R10]};
    cpu->gpr[RAX] = cpu->engine.board->hypercall(leave_for_board(cpu), arguments);
}

static void system_call(struct interp *cpu, const struct instruction *instruction) {
    (void)instruction;
    const struct system_cpu *system = cpu->system;
    if (!(system->efer & EFER_SCE))
        raise_exception(cpu, VECTOR_INVALID_OPCODE, 0);
    if (cpu->engine.board && cpu->gpr[RAX] == DEJAVM_SYSCALL) {
        hypercall(cpu);
        return;
    }
    const bool enters_kernel = interp_begin_call(cpu);
    cpu->gpr[RCX] = cpu->gpr[RIP];
    cpu->gpr[R11] = cpu->flags & ~FLAG_RF;
    if (!enters_kernel)
        return;
    if (!cpu->engine.board)
        raise_exception(cpu, PROGRAM_SYSCALL, 0);
    interp_notice(cpu, WATCH_SYSCALL);
    cpu->flags = (cpu->gpr[R11] & ~system->flags_mask) | FLAG_FIXED;
    cpu->gpr[RIP] = system->lstar;
    set_code_and_stack(cpu, system->star >> 32 & 0xfffc, (system->star >> 32) + 8);
}

static void system_return(struct interp *cpu, const struct instruction *instruction) {
    require_kernel(cpu);
    if (instruction->size != 8 || !is_canonical(cpu->gpr[RCX]))
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    load_flags(cpu, cpu->gpr[R11], 8);
    cpu->gpr[RIP] = cpu->gpr[RCX];
    set_code_and_stack(cpu, ((cpu->system->star >> 48) + 16) | 3,
                       ((cpu->system->star >> 48) + 8) | 3);
    interp_enter_process(cpu);
}

static void interrupt(struct interp *cpu, const struct instruction *instruction) {
    bool is_debug = instruction->mnemonic == ZYDIS_MNEMONIC_INT1;
    unsigned vector = is_debug ? VECTOR_DEBUG
                      : instruction->mnemonic == ZYDIS_MNEMONIC_INT3
                          ? VECTOR_BREAKPOINT
                          : (uint8_t)instruction->immediate;
    if (!cpu->engine.board)
        raise_exception(
            cpu, instruction->mnemonic == ZYDIS_MNEMONIC_INT ? VECTOR_PROTECTION : vector, 0);
    enter_interrupt(cpu, vector, is_debug ? FROM_TRAP : FROM_INSTRUCTION, 0);
}

static void halt(struct interp *cpu, const struct instruction *instruction) {
    (void)instruction;
    require_kernel(cpu);
    cpu->system->is_halted = true;
}

static void change_interrupt_flag(struct interp *cpu, const struct instruction *instruction) {
    bool enables = instruction->mnemonic == ZYDIS_MNEMONIC_STI;
    if (!has_io_privilege(cpu))
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    cpu->system->interrupt_shadow = enables && !(cpu->flags & FLAG_IF);
    set_flags(cpu, FLAG_IF, enables ? FLAG_IF : 0);
}

static void push_flags(struct interp *cpu, const struct instruction *instruction) {
    push(cpu, instruction->size, cpu->flags & ~FLAG_RF);
}

static void pop_flags(struct interp *cpu, const struct instruction *instruction) {
    load_flags(cpu, load(cpu, cpu->gpr[RSP], instruction->size), instruction->size);
    cpu->gpr[RSP] += instruction->size;
}

static void require_port(struct interp *cpu, uint16_t port, unsigned size) {
    const struct table_register *task = &cpu->system->task;
    if (has_io_privilege(cpu))
        return;
    uint64_t offset = task->limit > TASK_PORT_MAP
                          ? load_system(cpu, task->base + TASK_PORT_MAP, 2) + port / 8
                          : UINT32_MAX;
    if (offset >= task->limit ||
        load_system(cpu, task->base + offset, 2) >> port % 8 & ((1 << size) - 1))
        raise_exception(cpu, VECTOR_PROTECTION, 0);
}

// IN and OUT; the variant says which operand is the port.
static void use_port(struct interp *cpu, const struct instruction *instruction) {
    uint16_t port = get_operand(cpu, instruction, instruction->variant);
    unsigned size = instruction->operands[!instruction->variant].size;
    require_port(cpu, port, size);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_IN)
        set_gpr(cpu, RAX, size,
                cpu->engine.board->read(leave_for_board(cpu), SPACE_PORT, port, size));
    else
        cpu->engine.board->write(leave_for_board(cpu), SPACE_PORT, port, size,
                                 cpu->gpr[RAX] & size_mask(size));
}

// INS and OUTS; the variant is the register that points at memory.
static void use_port_for_string(struct interp *cpu, const struct instruction *instruction) {
    unsigned size = min64(instruction->size, 4), index = instruction->variant;
    uint64_t mask = size_mask(instruction->address_size);
    uint16_t port = cpu->gpr[RDX];
    require_port(cpu, port, size);
    for (uint64_t left = instruction->repeat ? cpu->gpr[RCX] & mask : 1; left-- > 0;) {
        uint64_t address = cpu->gpr[index] & mask;
        if (index == RDI) {
            check_access(cpu, address, size, RIGHT_WRITE);
            store(cpu, address, size,
                  cpu->engine.board->read(leave_for_board(cpu), SPACE_PORT, port, size));
        } else {
            uint64_t value = load(cpu, address + segment_base(cpu, instruction), size);
            cpu->engine.board->write(leave_for_board(cpu), SPACE_PORT, port, size, value);
        }
        cpu->gpr[index] = (cpu->flags & FLAG_DF ? address - size : address + size) & mask;
        if (instruction->repeat)
            cpu->gpr[RCX] = left;
    }
}

static void identify(struct interp *cpu, const struct instruction *instruction) {
    (void)instruction;
    cpu_set_cpuid(cpu->gpr,
                  cpu->engine.board->cpuid(leave_for_board(cpu), cpu->gpr[RAX], cpu->gpr[RCX]));
}

static void read_time_stamp(struct interp *cpu, const struct instruction *instruction) {
    if (cpu->system->cr4 & CR4_TSD)
        require_kernel(cpu);
    uint64_t count = cpu->engine.board->rdtsc(leave_for_board(cpu));
    cpu->gpr[RAX] = (uint32_t)count;
    cpu->gpr[RDX] = count >> 32;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_RDTSCP)
        cpu->gpr[RCX] = (uint32_t)cpu->system->tsc_aux;
}

static void read_random(struct interp *cpu, const struct instruction *instruction) {
    put_operand(cpu, instruction, 0, cpu->engine.board->rdrand(leave_for_board(cpu)));
    set_flags(cpu, FLAGS_STATUS, FLAG_CF);
}

// The model has none.
static void read_performance_counter(struct interp *cpu, const struct instruction *instruction) {
    (void)instruction;
    raise_exception(cpu, VECTOR_PROTECTION, 0);
}

handler *system_family(const struct decoded *decoded, struct instruction *instruction) {
    if (decoded->info.meta.category == ZYDIS_CATEGORY_IOSTRINGOP) {
        instruction->variant = decoded->info.opcode & 2 ? RSI : RDI;
        return use_port_for_string;
    }
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
        return system_call;
    case ZYDIS_MNEMONIC_SYSRET:
        return system_return;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
        return interrupt;
    case ZYDIS_MNEMONIC_HLT:
        return halt;
    case ZYDIS_MNEMONIC_CLI:
    case ZYDIS_MNEMONIC_STI:
        return change_interrupt_flag;
    case ZYDIS_MNEMONIC_PUSHF:
    case ZYDIS_MNEMONIC_PUSHFQ:
        return push_flags;
    case ZYDIS_MNEMONIC_POPF:
    case ZYDIS_MNEMONIC_POPFQ:
        return pop_flags;
    case ZYDIS_MNEMONIC_IN:
    case ZYDIS_MNEMONIC_OUT:
        instruction->variant = decoded->info.mnemonic == ZYDIS_MNEMONIC_IN;
        return use_port;
    case ZYDIS_MNEMONIC_CPUID:
        return identify;
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
        return read_time_stamp;
    case ZYDIS_MNEMONIC_RDRAND:
        return read_random;
    case ZYDIS_MNEMONIC_RDPMC:
        return read_performance_counter;
    default: {
        handler *found = segment_family(decoded, instruction);
        return found ? found : control_family(decoded, instruction);
    }
    }
}
