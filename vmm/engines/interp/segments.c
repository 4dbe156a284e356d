// Segment registers, descriptor tables and far transfers: Intel SDM volume 3, chapters 3 and 5.
#include "vmm/engines/interp/segments.h"

#include "vmm/engines/interp/forms.h"
#include "vmm/engines/interp/run.h"

enum {
    TYPE_LDT = 2,
    TYPE_TASK = 9,
    TYPE_BUSY = 2,
    TYPE_USABLE = 2, // data that can be written, or code that can be read
    TYPE_CONFORMING = 4,
    TYPE_CODE = 8,
    TYPE_SEGMENT = 16,
    SELECTOR_LOCAL = 4,
};
#define DESCRIPTOR_LONG (UINT64_C(1) << 53)
#define DESCRIPTOR_IN_PAGES (UINT64_C(1) << 55)

static bool is_null(uint16_t selector) {
    return selector <= 3;
}

// 0 if there is none. A program sees the two user segments of Linux.
static uint64_t descriptor_for(struct interp *cpu, uint16_t selector) {
    if (!cpu->engine.board)
        return (selector | 3) == USER_CODE   ? USER_CODE_DESCRIPTOR
               : (selector | 3) == USER_DATA ? USER_DATA_DESCRIPTOR
                                             : 0;
    const struct table_register *table =
        selector & SELECTOR_LOCAL ? &cpu->system->ldt : &cpu->system->gdt;
    return !is_null(selector) && (selector | 7U) <= table->limit
               ? load_system(cpu, table->base + (selector & ~7), 8)
               : 0;
}

static uint64_t descriptor_base(uint64_t descriptor) {
    return (descriptor >> 16 & 0xffffff) | (descriptor >> 56) << 24;
}

static uint64_t descriptor_limit(uint64_t descriptor) {
    uint64_t limit = (descriptor & 0xffff) | (descriptor >> 32 & 0xf0000);
    return descriptor & DESCRIPTOR_IN_PAGES ? limit << 12 | 0xfff : limit;
}

static void require(struct interp *cpu, bool is_allowed, uint64_t descriptor, uint16_t selector) {
    if (!is_allowed || !(descriptor & DESCRIPTOR_PRESENT))
        raise_exception(cpu, is_allowed ? VECTOR_NOT_PRESENT : VECTOR_PROTECTION, selector & ~3);
}

static bool has_type(uint64_t descriptor, unsigned mask, unsigned bits) {
    return (descriptor_type(descriptor) & (TYPE_SEGMENT | mask)) == (TYPE_SEGMENT | bits);
}

static bool is_visible(const struct interp *cpu, uint64_t descriptor, uint16_t selector) {
    return has_type(descriptor, TYPE_CODE | TYPE_CONFORMING, TYPE_CODE | TYPE_CONFORMING) ||
           descriptor_privilege(descriptor) >= max64(privilege(cpu), selector & 3);
}

static bool is_readable(uint64_t descriptor) {
    return has_type(descriptor, TYPE_CODE, 0) || has_type(descriptor, TYPE_USABLE, TYPE_USABLE);
}

static bool is_writable(uint64_t descriptor) {
    return has_type(descriptor, TYPE_CODE | TYPE_USABLE, TYPE_USABLE);
}

uint64_t code_descriptor(struct interp *cpu, uint16_t selector) {
    uint64_t descriptor = descriptor_for(cpu, selector);
    require(cpu, has_type(descriptor, TYPE_CODE, TYPE_CODE) && descriptor & DESCRIPTOR_LONG,
            descriptor, selector);
    return descriptor;
}

static void check_stack_segment(struct interp *cpu, uint16_t selector, unsigned level) {
    if (is_null(selector) && level < 3)
        return;
    uint64_t descriptor = descriptor_for(cpu, selector);
    require(cpu,
            is_writable(descriptor) && descriptor_privilege(descriptor) == level &&
                (selector & 3) == level,
            descriptor, selector);
}

void set_code_and_stack(struct interp *cpu, uint16_t code, uint16_t stack) {
    cpu->system->cs = code;
    cpu->system->ss = stack;
    mmu_select(cpu);
}

// The null selector clears the base of FS or GS.
static void load_segment(struct interp *cpu, enum segment_name name, uint16_t selector) {
    struct cpu *registers = cpu->registers;
    if (name == SS) {
        check_stack_segment(cpu, selector, privilege(cpu));
        cpu->system->ss = selector;
        cpu->system->interrupt_shadow = cpu->engine.board != NULL;
        return;
    }
    uint64_t descriptor = descriptor_for(cpu, selector);
    if (!is_null(selector))
        require(cpu, is_readable(descriptor) && is_visible(cpu, descriptor, selector), descriptor,
                selector);
    *(name == ES   ? &registers->es
      : name == DS ? &registers->ds
      : name == FS ? &registers->fs
                   : &registers->gs) = selector;
    if (name == FS || name == GS)
        *(name == FS ? &registers->fs_base : &registers->gs_base) = descriptor_base(descriptor);
}

static uint64_t selector_in(const struct interp *cpu, enum segment_name name) {
    const struct cpu *registers = cpu->registers;
    return (uint64_t[]){registers->es, cpu->system->cs, cpu->system->ss,
                        registers->ds, registers->fs,   registers->gs}[name];
}

static void move_segment(struct interp *cpu, const struct instruction *instruction) {
    if (instruction->operands[0].kind == OPERAND_SEGMENT)
        load_segment(cpu, instruction->operands[0].index, get_operand(cpu, instruction, 1));
    else
        put_operand(cpu, instruction, 0, selector_in(cpu, instruction->operands[1].index));
}

static void push_segment(struct interp *cpu, const struct instruction *instruction) {
    push(cpu, instruction->size, selector_in(cpu, instruction->operands[0].index));
}

static void pop_segment(struct interp *cpu, const struct instruction *instruction) {
    load_segment(cpu, instruction->operands[0].index, load(cpu, cpu->gpr[RSP], instruction->size));
    cpu->gpr[RSP] += instruction->size;
}

// LSS, LFS and LGS; the variant is the segment.
static void load_far_pointer(struct interp *cpu, const struct instruction *instruction) {
    uint64_t address = address_of(cpu, instruction), offset = load(cpu, address, instruction->size);
    load_segment(cpu, instruction->variant, load(cpu, address + instruction->size, 2));
    put_operand(cpu, instruction, 0, offset);
}

// Returns the privilege level that a transfer to this code gives.
static unsigned check_target(struct interp *cpu, uint16_t selector, uint64_t target) {
    unsigned level = selector & 3;
    require(cpu,
            descriptor_privilege(code_descriptor(cpu, selector)) == level &&
                level >= privilege(cpu),
            DESCRIPTOR_PRESENT, selector);
    if (!is_canonical(target))
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    return level;
}

static void branch_far(struct interp *cpu, const struct instruction *instruction) {
    uint64_t size = instruction->size, address = address_of(cpu, instruction),
             target = load(cpu, address, size);
    uint16_t selector = load(cpu, address + size, 2);
    require(cpu, check_target(cpu, selector, target) == privilege(cpu), DESCRIPTOR_PRESENT,
            selector);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_CALL) {
        store(cpu, cpu->gpr[RSP] - size, size, cpu->system->cs);
        store(cpu, cpu->gpr[RSP] - 2 * size, size, cpu->gpr[RIP]);
        cpu->gpr[RSP] -= 2 * size;
    }
    cpu->system->cs = selector;
    cpu->gpr[RIP] = target;
}

void load_flags(struct interp *cpu, uint64_t value, unsigned size) {
    uint64_t changeable = FLAGS_STATUS | FLAG_TF | FLAG_DF | FLAG_NT | FLAG_AC | FLAG_ID;
    if (has_io_privilege(cpu))
        changeable |= FLAG_IF;
    if (privilege(cpu) == 0)
        changeable |= FLAG_IOPL;
    changeable &= size_mask(size);
    set_flags(cpu, changeable, value & changeable);
}

// IRET and far RET. The first always takes a stack from its frame; the second only going outwards.
static void return_far(struct interp *cpu, const struct instruction *instruction) {
    bool is_iret = instruction->mnemonic != ZYDIS_MNEMONIC_RET;
    uint64_t size = instruction->size, frame = cpu->gpr[RSP];
    if (is_iret && cpu->flags & FLAG_NT)
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    uint64_t target = load(cpu, frame, size),
             flags = is_iret ? load(cpu, frame + 2 * size, size) : 0;
    uint16_t code = load(cpu, frame + size, size), stack_segment = cpu->system->ss;
    const unsigned level = check_target(cpu, code, target), old_level = privilege(cpu);
    uint64_t stack = frame + (is_iret ? 3 : 2) * size + instruction->immediate;
    if (is_iret || level > privilege(cpu)) {
        stack_segment = load(cpu, stack + size, size);
        stack = load(cpu, stack, size) + instruction->immediate;
        check_stack_segment(cpu, stack_segment, level);
    }
    if (is_iret) {
        load_flags(cpu, flags, size);
        set_flags(cpu, FLAG_RF, flags & FLAG_RF);
    }
    cpu->gpr[RSP] = stack;
    cpu->gpr[RIP] = target;
    set_code_and_stack(cpu, code, stack_segment);
    if (level == 3 && old_level != 3)
        interp_enter_process(cpu);
}

// LAR, LSL, VERR and VERW.
static void inspect_descriptor(struct interp *cpu, const struct instruction *instruction) {
    ZydisMnemonic mnemonic = instruction->mnemonic;
    bool verifies = mnemonic == ZYDIS_MNEMONIC_VERR || mnemonic == ZYDIS_MNEMONIC_VERW;
    uint16_t selector = get_operand(cpu, instruction, verifies ? 0 : 1);
    uint64_t descriptor = descriptor_for(cpu, selector);
    bool is_valid = mnemonic == ZYDIS_MNEMONIC_VERR   ? is_readable(descriptor)
                    : mnemonic == ZYDIS_MNEMONIC_VERW ? is_writable(descriptor)
                                                      : descriptor_type(descriptor) != 0;
    is_valid = is_valid && is_visible(cpu, descriptor, selector);
    if (is_valid && !verifies)
        put_operand(cpu, instruction, 0,
                    mnemonic == ZYDIS_MNEMONIC_LSL ? descriptor_limit(descriptor)
                                                   : descriptor >> 32 & 0xf0ff00);
    set_flags(cpu, FLAG_ZF, is_valid ? FLAG_ZF : 0);
}

// LGDT and LIDT.
static void load_table(struct interp *cpu, const struct instruction *instruction) {
    require_kernel(cpu);
    uint64_t address = address_of(cpu, instruction);
    struct table_register table = {.limit = load(cpu, address, 2)};
    table.base = load(cpu, address + 2, 8);
    *(instruction->mnemonic == ZYDIS_MNEMONIC_LGDT ? &cpu->system->gdt : &cpu->system->idt) = table;
}

static void store_table(struct interp *cpu, const struct instruction *instruction) {
    const struct table_register *table =
        instruction->mnemonic == ZYDIS_MNEMONIC_SGDT ? &cpu->system->gdt : &cpu->system->idt;
    uint8_t image[10];
    memcpy(image, &table->limit, 2);
    memcpy(image + 2, &table->base, 8);
    store_bytes(cpu, address_of(cpu, instruction), image, sizeof image);
}

// LLDT and LTR.
static void load_system_segment(struct interp *cpu, const struct instruction *instruction) {
    require_kernel(cpu);
    bool is_task = instruction->mnemonic == ZYDIS_MNEMONIC_LTR;
    uint16_t selector = get_operand(cpu, instruction, 0);
    struct table_register loaded = {.selector = selector};
    if (is_task || !is_null(selector)) {
        uint64_t descriptor = descriptor_for(cpu, selector),
                 address = cpu->system->gdt.base + (selector & ~7);
        require(cpu,
                !(selector & SELECTOR_LOCAL) &&
                    descriptor_type(descriptor) == (is_task ? TYPE_TASK : TYPE_LDT),
                descriptor, selector);
        loaded.base = descriptor_base(descriptor) | load_system(cpu, address + 8, 4) << 32;
        loaded.limit = descriptor_limit(descriptor);
        if (is_task)
            store_system(cpu, address + 5, &(uint8_t){descriptor >> 40 | TYPE_BUSY}, 1);
    }
    *(is_task ? &cpu->system->task : &cpu->system->ldt) = loaded;
}

static void store_system_segment(struct interp *cpu, const struct instruction *instruction) {
    put_operand(cpu, instruction, 0,
                (instruction->mnemonic == ZYDIS_MNEMONIC_STR ? cpu->system->task : cpu->system->ldt)
                    .selector);
}

handler *segment_family(const struct decoded *decoded, struct instruction *instruction) {
    bool has_segment = has_operand(instruction, OPERAND_SEGMENT);
    bool is_far = decoded->info.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return has_segment ? move_segment : NULL;
    case ZYDIS_MNEMONIC_PUSH:
        return has_segment ? push_segment : NULL;
    case ZYDIS_MNEMONIC_POP:
        return has_segment ? pop_segment : NULL;
    case ZYDIS_MNEMONIC_LSS:
    case ZYDIS_MNEMONIC_LFS:
    case ZYDIS_MNEMONIC_LGS:
        instruction->variant = decoded->info.opcode & 7;
        return load_far_pointer;
    case ZYDIS_MNEMONIC_JMP:
    case ZYDIS_MNEMONIC_CALL:
        return is_far ? branch_far : NULL;
    case ZYDIS_MNEMONIC_RET:
        return is_far ? return_far : NULL;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
        return return_far;
    case ZYDIS_MNEMONIC_LAR:
    case ZYDIS_MNEMONIC_LSL:
    case ZYDIS_MNEMONIC_VERR:
    case ZYDIS_MNEMONIC_VERW:
        return inspect_descriptor;
    case ZYDIS_MNEMONIC_LGDT:
    case ZYDIS_MNEMONIC_LIDT:
        return load_table;
    case ZYDIS_MNEMONIC_SGDT:
    case ZYDIS_MNEMONIC_SIDT:
        return store_table;
    case ZYDIS_MNEMONIC_LLDT:
    case ZYDIS_MNEMONIC_LTR:
        return load_system_segment;
    case ZYDIS_MNEMONIC_SLDT:
    case ZYDIS_MNEMONIC_STR:
        return store_system_segment;
    default:
        return NULL;
    }
}
