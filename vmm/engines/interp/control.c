// Control, debug and model-specific registers.
#include "vmm/engines/interp/segments.h"

enum {
    CR0_KNOWN = 0x6005003f, // beside PG
    CR4_KNOWN = 0x7fc,      // TSD to OSXMMEXCPT
};

static uint64_t *control_register(struct interp *cpu, unsigned number) {
    struct system_cpu *system = cpu->system;
    uint64_t *registers[16] = {&system->cr0, NULL,         &system->cr2,
                               &system->cr3, &system->cr4, [8] = &system->cr8};
    if (!registers[number])
        raise_exception(cpu, VECTOR_INVALID_OPCODE, 0);
    return registers[number];
}

// There is no way out of long mode.
static void set_control(struct interp *cpu, unsigned number, uint64_t value) {
    const uint64_t paged = CR0_PG | CR0_PE,
                   known = CR4_KNOWN | (cpu->engine.is_v3 ? CR4_OSXSAVE : 0);
    if ((number == 0 && (value & paged) != paged) || (number == 3 && value >> 40) ||
        (number == 4 && (value & ~known || !(value & CR4_PAE))) || (number == 8 && value > 15))
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    if (number == 3)
        mmu_switch(cpu, value);
    *control_register(cpu, number) = number == 0 ? (value & (CR0_KNOWN | CR0_PG)) | CR0_ET : value;
    if (number == 0)
        mmu_flush(cpu);
}

static void move_control(struct interp *cpu, const struct instruction *instruction) {
    const struct operand *to = &instruction->operands[0], *from = &instruction->operands[1];
    require_kernel(cpu);
    if (to->kind == OPERAND_CONTROL)
        set_control(cpu, to->index, cpu->gpr[from->index]);
    else
        cpu->gpr[to->index] = *control_register(cpu, from->index);
}

// XGETBV and XSETBV. There is only XCR0, in which AVX needs SSE and the x87 is always on.
static void move_extended_control(struct interp *cpu, const struct instruction *instruction) {
    const uint64_t value = cpu->gpr[RDX] << 32 | (uint32_t)cpu->gpr[RAX];
    require_xsave(cpu);
    if ((uint32_t)cpu->gpr[RCX])
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_XGETBV) {
        cpu->gpr[RAX] = cpu->system->xcr0;
        cpu->gpr[RDX] = 0;
        return;
    }
    require_kernel(cpu);
    if (value != XSAVE_X87 && value != (XSAVE_X87 | XSAVE_SSE) && value != XSAVE_ALL)
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    cpu->system->xcr0 = value;
}

static void clear_task_switched(struct interp *cpu, const struct instruction *instruction) {
    (void)instruction;
    require_kernel(cpu);
    cpu->system->cr0 &= ~CR0_TS;
}

static void move_status_word(struct interp *cpu, const struct instruction *instruction) {
    const uint64_t changeable = CR0_MP | CR0_EM | CR0_TS;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_SMSW) {
        put_operand(cpu, instruction, 0, cpu->system->cr0);
        return;
    }
    require_kernel(cpu);
    cpu->system->cr0 =
        (cpu->system->cr0 & ~changeable) | (get_operand(cpu, instruction, 0) & changeable);
}

static void move_debug(struct interp *cpu, const struct instruction *instruction) {
    const struct operand *to = &instruction->operands[0], *from = &instruction->operands[1];
    struct system_cpu *system = cpu->system;
    unsigned number = (to->kind == OPERAND_DEBUG ? to : from)->index;
    require_kernel(cpu);
    uint64_t *value = number < 4   ? &system->breakpoints[number]
                      : number % 2 ? &system->dr7
                                   : &system->dr6;
    if (to->kind != OPERAND_DEBUG) {
        cpu->gpr[to->index] = *value;
        return;
    }
    *value = cpu->gpr[from->index];
    system->dr6 = (system->dr6 & 0xe00f) | 0xffff0ff0;
    system->dr7 = (system->dr7 & 0xffff23ff) | 0x400;
    if (value != &system->dr6)
        mmu_flush(cpu);
}

// NULL for those that belong to the board.
static uint64_t *own_msr(struct interp *cpu, uint32_t number) {
    struct system_cpu *system = cpu->system;
    switch (number) {
    case MSR_SYSENTER_CS:
        return &system->sysenter_cs;
    case MSR_SYSENTER_ESP:
        return &system->sysenter_esp;
    case MSR_SYSENTER_EIP:
        return &system->sysenter_eip;
    case MSR_PAT:
        return &system->pat;
    case MSR_EFER:
        return &system->efer;
    case MSR_STAR:
        return &system->star;
    case MSR_LSTAR:
        return &system->lstar;
    case MSR_CSTAR:
        return &system->cstar;
    case MSR_FLAGS_MASK:
        return &system->flags_mask;
    case MSR_FS_BASE:
        return &cpu->registers->fs_base;
    case MSR_GS_BASE:
        return &cpu->registers->gs_base;
    case MSR_KERNEL_GS_BASE:
        return &system->kernel_gs_base;
    case MSR_TSC_AUX:
        return &system->tsc_aux;
    default:
        return NULL;
    }
}

static void read_msr(struct interp *cpu, const struct instruction *instruction) {
    (void)instruction;
    require_kernel(cpu);
    const uint64_t *own = own_msr(cpu, cpu->gpr[RCX]);
    uint64_t value = own ? *own : 0;
    if (!own && !cpu->engine.board->read_msr(leave_for_board(cpu), cpu->gpr[RCX], &value))
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    cpu->gpr[RAX] = (uint32_t)value;
    cpu->gpr[RDX] = value >> 32;
}

static bool accepts(uint32_t number, uint64_t value) {
    if (number == MSR_EFER)
        return (value & ~(uint64_t)(EFER_SCE | EFER_LMA | EFER_NXE)) == EFER_LME;
    bool is_address =
        number == MSR_LSTAR || (number >= MSR_FS_BASE && number <= MSR_KERNEL_GS_BASE);
    return !is_address || is_canonical(value);
}

static void write_msr(struct interp *cpu, const struct instruction *instruction) {
    (void)instruction;
    require_kernel(cpu);
    uint32_t number = cpu->gpr[RCX];
    uint64_t *own = own_msr(cpu, number), value = cpu->gpr[RDX] << 32 | (uint32_t)cpu->gpr[RAX];
    if (own ? !accepts(number, value)
            : !cpu->engine.board->write_msr(leave_for_board(cpu), number, value))
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    if (own)
        *own = value;
    if (number == MSR_EFER) {
        cpu->system->efer |= EFER_LMA;
        mmu_flush(cpu);
    }
}

static void swap_gs(struct interp *cpu, const struct instruction *instruction) {
    (void)instruction;
    require_kernel(cpu);
    uint64_t other = cpu->system->kernel_gs_base;
    cpu->system->kernel_gs_base = cpu->registers->gs_base;
    cpu->registers->gs_base = other;
}

// The TLB is coherent and there are no caches, so there is never anything to invalidate.
static void invalidate(struct interp *cpu, const struct instruction *instruction) {
    if (instruction->mnemonic == ZYDIS_MNEMONIC_CLFLUSH)
        check_access(cpu, address_of(cpu, instruction), 1, RIGHT_READ);
    else
        require_kernel(cpu);
}

handler *control_family(const struct decoded *decoded, struct instruction *instruction) {
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return has_operand(instruction, OPERAND_CONTROL) ? move_control
               : has_operand(instruction, OPERAND_DEBUG) ? move_debug
                                                         : NULL;
    case ZYDIS_MNEMONIC_XGETBV:
    case ZYDIS_MNEMONIC_XSETBV:
        return move_extended_control;
    case ZYDIS_MNEMONIC_CLTS:
        return clear_task_switched;
    case ZYDIS_MNEMONIC_SMSW:
    case ZYDIS_MNEMONIC_LMSW:
        return move_status_word;
    case ZYDIS_MNEMONIC_RDMSR:
        return read_msr;
    case ZYDIS_MNEMONIC_WRMSR:
        return write_msr;
    case ZYDIS_MNEMONIC_SWAPGS:
        return swap_gs;
    case ZYDIS_MNEMONIC_INVLPG:
    case ZYDIS_MNEMONIC_INVD:
    case ZYDIS_MNEMONIC_WBINVD:
    case ZYDIS_MNEMONIC_CLFLUSH:
        return invalidate;
    default:
        return NULL;
    }
}
