// Near jumps, calls and returns.
#include "vmm/engines/interp/forms.h"

INLINE void jump_if(struct interp *cpu, const struct instruction *instruction, bool jumps) {
    if (cpu->engine.coverage && privilege(cpu) == 3)
        cpu->engine.coverage->is_taken[edge_of(cpu->gpr[RIP], instruction->immediate, jumps)] =
            true;
    if (jumps)
        cpu->gpr[RIP] += instruction->immediate;
}

#define JUMP_IF(code) \
    static void jump_if_##code(struct interp *cpu, const struct instruction *instruction) { \
        jump_if(cpu, instruction, condition_holds(cpu->flags, code)); \
    }

// clang-format off
JUMP_IF(0) JUMP_IF(1) JUMP_IF(2) JUMP_IF(3) JUMP_IF(4) JUMP_IF(5) JUMP_IF(6) JUMP_IF(7)
JUMP_IF(8) JUMP_IF(9) JUMP_IF(10) JUMP_IF(11) JUMP_IF(12) JUMP_IF(13) JUMP_IF(14) JUMP_IF(15)

static handler *const conditional_jumps[16] = {
    jump_if_0, jump_if_1, jump_if_2, jump_if_3, jump_if_4, jump_if_5, jump_if_6, jump_if_7,
    jump_if_8, jump_if_9, jump_if_10, jump_if_11, jump_if_12, jump_if_13, jump_if_14, jump_if_15,
};
// clang-format on

// It is the branch that faults on a non-canonical target, not the fetch.
INLINE uint64_t checked(struct interp *cpu, uint64_t target) {
    if (!is_canonical(target))
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    return target;
}

INLINE uint64_t target_of(struct interp *cpu, const struct instruction *instruction) {
    if (instruction->operands[0].kind == OPERAND_IMMEDIATE)
        return cpu->gpr[RIP] + instruction->immediate;
    return checked(cpu, get_as(cpu, instruction, 0, instruction->operands[0].kind, 8, RIGHT_READ));
}

static void jump(struct interp *cpu, const struct instruction *instruction) {
    cpu->gpr[RIP] = target_of(cpu, instruction);
}

static void call(struct interp *cpu, const struct instruction *instruction) {
    uint64_t target = target_of(cpu, instruction);
    push(cpu, 8, cpu->gpr[RIP]);
    cpu->gpr[RIP] = target;
}

static void return_near(struct interp *cpu, const struct instruction *instruction) {
    cpu->gpr[RIP] = checked(cpu, load(cpu, cpu->gpr[RSP], 8));
    cpu->gpr[RSP] += 8 + instruction->immediate;
}

static void jump_if_no_count(struct interp *cpu, const struct instruction *instruction) {
    if (!(cpu->gpr[RCX] & size_mask(instruction->address_size)))
        cpu->gpr[RIP] += instruction->immediate;
}

static void loop(struct interp *cpu, const struct instruction *instruction) {
    bool is_equal = cpu->flags & FLAG_ZF;
    set_gpr(cpu, RCX, instruction->address_size, cpu->gpr[RCX] - 1);
    if (cpu->gpr[RCX] && (instruction->mnemonic == ZYDIS_MNEMONIC_LOOP ||
                          is_equal == (instruction->mnemonic == ZYDIS_MNEMONIC_LOOPE)))
        cpu->gpr[RIP] += instruction->immediate;
}

handler *branch_family(const struct decoded *decoded, struct instruction *instruction) {
    (void)instruction;
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return jump;
    case ZYDIS_MNEMONIC_CALL:
        return call;
    case ZYDIS_MNEMONIC_RET:
        return return_near;
    case ZYDIS_MNEMONIC_JECXZ:
    case ZYDIS_MNEMONIC_JRCXZ:
        return jump_if_no_count;
    case ZYDIS_MNEMONIC_LOOP:
    case ZYDIS_MNEMONIC_LOOPE:
    case ZYDIS_MNEMONIC_LOOPNE:
        return loop;
    default:
        return decoded->info.meta.category == ZYDIS_CATEGORY_COND_BR
                   ? conditional_jumps[decoded->info.opcode & 15]
                   : NULL;
    }
}
