// Moving data between general registers, memory, the stack and the status flags.
#include "vmm/engines/interp/forms.h"

INLINE void move(struct interp *cpu, const struct instruction *instruction, struct form form) {
    put_destination(cpu, instruction, form, get_source(cpu, instruction, form));
}
SPECIALISE(move);

// In these two the form's size is the source's.
INLINE void zero_extend(struct interp *cpu, const struct instruction *instruction,
                        struct form form) {
    set_gpr(cpu, instruction->operands[0].index, instruction->operands[0].size,
            get_source(cpu, instruction, form));
}
SPECIALISE(zero_extend);

INLINE void extend_sign(struct interp *cpu, const struct instruction *instruction,
                        struct form form) {
    set_gpr(cpu, instruction->operands[0].index, instruction->operands[0].size,
            sign_extend(get_source(cpu, instruction, form), form.size));
}
SPECIALISE(extend_sign);

// The source is read, and the destination written, whether or not the condition holds.
INLINE void move_if(struct interp *cpu, const struct instruction *instruction, struct form form) {
    uint64_t source = get_source(cpu, instruction, form),
             old = get_destination(cpu, instruction, form, RIGHT_WRITE);
    put_destination(cpu, instruction, form,
                    condition_holds(cpu->flags, instruction->variant) ? source : old);
}
SPECIALISE(move_if);

static void set_if(struct interp *cpu, const struct instruction *instruction) {
    put_as(cpu, instruction, 0, instruction->operands[0].kind, 1,
           condition_holds(cpu->flags, instruction->variant));
}

static void load_address(struct interp *cpu, const struct instruction *instruction) {
    set_gpr(cpu, instruction->operands[0].index, instruction->size, offset_of(cpu, instruction));
}

static void load_address_64(struct interp *cpu, const struct instruction *instruction) {
    cpu->gpr[instruction->operands[0].index] = offset_of(cpu, instruction);
}

static void exchange(struct interp *cpu, const struct instruction *instruction) {
    unsigned first = instruction->operands[1].kind == OPERAND_MEMORY, second = !first;
    uint64_t a = get_for_update(cpu, instruction, first), b = get_operand(cpu, instruction, second);
    put_operand(cpu, instruction, first, b);
    put_operand(cpu, instruction, second, a);
}

// The model gives zero for the undefined 16-bit form.
static void swap_bytes(struct interp *cpu, const struct instruction *instruction) {
    uint64_t value = get_operand(cpu, instruction, 0);
    put_operand(cpu, instruction, 0,
                instruction->size == 8 ? __builtin_bswap64(value) : __builtin_bswap32(value));
}

// CBW, CWDE and CDQE.
static void widen_accumulator(struct interp *cpu, const struct instruction *instruction) {
    set_gpr(cpu, RAX, instruction->size, sign_extend(cpu->gpr[RAX], instruction->size / 2));
}

// CWD, CDQ and CQO.
static void spread_sign(struct interp *cpu, const struct instruction *instruction) {
    set_gpr(cpu, RDX, instruction->size, sign_extend(cpu->gpr[RAX], instruction->size) >> 63);
}

static void look_up(struct interp *cpu, const struct instruction *instruction) {
    uint64_t offset =
        (cpu->gpr[RBX] + (uint8_t)cpu->gpr[RAX]) & size_mask(instruction->address_size);
    set_gpr(cpu, RAX, 1, load(cpu, offset + segment_base(cpu, instruction), 1));
}

static void push_register(struct interp *cpu, const struct instruction *instruction) {
    push(cpu, 8, cpu->gpr[instruction->operands[0].index]);
}

static void push_any(struct interp *cpu, const struct instruction *instruction) {
    push(cpu, instruction->size,
         get_as(cpu, instruction, 0, instruction->operands[0].kind, instruction->size, RIGHT_READ));
}

static void pop_register(struct interp *cpu, const struct instruction *instruction) {
    uint64_t value = load(cpu, cpu->gpr[RSP], 8);
    cpu->gpr[RSP] += 8;
    cpu->gpr[instruction->operands[0].index] = value;
}

// A destination in memory is addressed with the new RSP, which a fault must not leave behind.
static void pop_any(struct interp *cpu, const struct instruction *instruction) {
    unsigned size = instruction->size;
    uint64_t value = load(cpu, cpu->gpr[RSP], size);
    cpu->gpr[RSP] += size;
    if (instruction->operands[0].kind != OPERAND_MEMORY) {
        put_operand(cpu, instruction, 0, value);
        return;
    }
    uint64_t address = address_of(cpu, instruction);
    cpu->gpr[RSP] -= size;
    store(cpu, address, size, value);
    cpu->gpr[RSP] += size;
}

// The variant is the nesting level.
static void enter(struct interp *cpu, const struct instruction *instruction) {
    uint64_t size = instruction->size, frame = cpu->gpr[RSP] - size, top = frame;
    store(cpu, frame, size, cpu->gpr[RBP]);
    for (unsigned level = 1; level <= instruction->variant; level++) {
        top -= size;
        store(cpu, top, size,
              level < instruction->variant ? load(cpu, cpu->gpr[RBP] - level * size, size) : frame);
    }
    check_access(cpu, top - instruction->immediate, size, RIGHT_WRITE);
    set_gpr(cpu, RBP, size, frame);
    cpu->gpr[RSP] = top - instruction->immediate;
}

static void leave(struct interp *cpu, const struct instruction *instruction) {
    uint64_t saved = load(cpu, cpu->gpr[RBP], instruction->size);
    cpu->gpr[RSP] = cpu->gpr[RBP] + instruction->size;
    set_gpr(cpu, RBP, instruction->size, saved);
}

static void change_flags(struct interp *cpu, const struct instruction *instruction) {
    const uint64_t low_status = FLAGS_STATUS & 0xff;
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_CLC:
        cpu->flags &= ~FLAG_CF;
        break;
    case ZYDIS_MNEMONIC_STC:
        cpu->flags |= FLAG_CF;
        break;
    case ZYDIS_MNEMONIC_CMC:
        cpu->flags ^= FLAG_CF;
        break;
    case ZYDIS_MNEMONIC_CLD:
        cpu->flags &= ~FLAG_DF;
        break;
    case ZYDIS_MNEMONIC_STD:
        cpu->flags |= FLAG_DF;
        break;
    case ZYDIS_MNEMONIC_SAHF:
        set_flags(cpu, low_status, cpu->gpr[RAX] >> 8 & low_status);
        break;
    default:
        cpu->gpr[RAX] = (cpu->gpr[RAX] & ~UINT64_C(0xff00)) | (cpu->flags & 0xff) << 8; // LAHF
    }
}

static handler *select_extension(struct instruction *instruction) {
    instruction->size = instruction->operands[1].size;
    return pick_form(instruction->mnemonic == ZYDIS_MNEMONIC_MOVZX ? zero_extend_forms
                                                                   : extend_sign_forms,
                     instruction);
}

handler *move_family(const struct decoded *decoded, struct instruction *instruction) {
    bool is_whole_register = instruction->operands[0].kind == OPERAND_GPR && instruction->size == 8;
    ZydisInstructionCategory category = decoded->info.meta.category;
    if (category == ZYDIS_CATEGORY_CMOV || category == ZYDIS_CATEGORY_SETCC) {
        instruction->variant = decoded->info.opcode & 15;
        return category == ZYDIS_CATEGORY_CMOV ? pick_form(move_if_forms, instruction) : set_if;
    }
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return pick_form(move_forms, instruction);
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
        return select_extension(instruction);
    case ZYDIS_MNEMONIC_LEA:
        return is_whole_register ? load_address_64 : load_address;
    case ZYDIS_MNEMONIC_XCHG:
        return exchange;
    case ZYDIS_MNEMONIC_BSWAP:
        return swap_bytes;
    case ZYDIS_MNEMONIC_CBW:
    case ZYDIS_MNEMONIC_CWDE:
    case ZYDIS_MNEMONIC_CDQE:
        return widen_accumulator;
    case ZYDIS_MNEMONIC_CWD:
    case ZYDIS_MNEMONIC_CDQ:
    case ZYDIS_MNEMONIC_CQO:
        return spread_sign;
    case ZYDIS_MNEMONIC_XLAT:
        return look_up;
    case ZYDIS_MNEMONIC_PUSH:
        return is_whole_register ? push_register : push_any;
    case ZYDIS_MNEMONIC_POP:
        return is_whole_register ? pop_register : pop_any;
    case ZYDIS_MNEMONIC_ENTER:
        instruction->immediate = decoded->operands[0].imm.value.u;
        instruction->variant = decoded->operands[1].imm.value.u % 32;
        return enter;
    case ZYDIS_MNEMONIC_LEAVE:
        return leave;
    case ZYDIS_MNEMONIC_CLC:
    case ZYDIS_MNEMONIC_STC:
    case ZYDIS_MNEMONIC_CMC:
    case ZYDIS_MNEMONIC_CLD:
    case ZYDIS_MNEMONIC_STD:
    case ZYDIS_MNEMONIC_SAHF:
    case ZYDIS_MNEMONIC_LAHF:
        return change_flags;
    default:
        return NULL;
    }
}
