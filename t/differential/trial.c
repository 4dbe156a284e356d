#include "t/differential/trial.h"

// Zydis 4.0 takes a SIB byte without a base for R13D if it has an address-size prefix and REX.B.
bool trial_decode(struct trial *trial) {
    const ZydisDecodedInstruction *info = &trial->decoded.info;
    if (!decode(&trial->decoded, INSTRUCTION_ADDRESS, trial->bytes, sizeof trial->bytes))
        return false;
    for (unsigned i = 0; i < info->operand_count_visible; i++) {
        ZydisDecodedOperand *operand = &trial->decoded.operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && info->raw.modrm.mod == 0 &&
            operand->mem.base == ZYDIS_REGISTER_R13D) {
            operand->mem.base = ZYDIS_REGISTER_NONE;
            operand->mem.disp.has_displacement = true;
            operand->mem.disp.value = info->raw.disp.value;
        }
    }
    return true;
}

static uint64_t register_value(const struct trial *trial, ZydisRegister name) {
    bool is_high_byte = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
    unsigned index = gpr_index(name);
    return index < GPR_COUNT ? trial->before.gpr[index] >> (is_high_byte ? 8 : 0) : 0;
}

// What the instruction adds to the address that Zydis gives.
static uint64_t implied_offset(const struct trial *trial) {
    const struct decoded *decoded = &trial->decoded;
    const ZydisDecodedOperand *bit = &decoded->operands[1];
    if (IS(decoded, M(XLAT)))
        return (uint8_t)trial->before.gpr[RAX];
    if (!IS(decoded, M(BT), M(BTC), M(BTR), M(BTS)) || bit->type != ZYDIS_OPERAND_TYPE_REGISTER)
        return 0;
    int64_t number = (int64_t)(operand_value(trial, bit) << (64 - bit->size)) >> (64 - bit->size);
    return (number >> 3) & -(int64_t)(bit->size / 8);
}

uint64_t operand_address(const struct trial *trial, const ZydisDecodedOperand *operand) {
    const ZydisDecodedOperandMem *memory = &operand->mem;
    uint64_t offset = memory->disp.value + implied_offset(trial);
    if (memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_EIP)
        offset += decoded_end(&trial->decoded);
    offset += register_value(trial, memory->base);
    if (!IS(&trial->decoded, M(XLAT)))
        offset += register_value(trial, memory->index) * memory->scale;
    bool is_stack = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
                    memory->segment == ZYDIS_REGISTER_SS;
    if (trial->decoded.info.address_width == 32 && !is_stack)
        offset = (uint32_t)offset;
    if (memory->segment == ZYDIS_REGISTER_FS)
        return offset + trial->fs_base;
    return memory->segment == ZYDIS_REGISTER_GS ? offset + GS_BASE : offset;
}

uint64_t operand_value(const struct trial *trial, const ZydisDecodedOperand *operand) {
    uint64_t value = 0;
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return operand->imm.value.u;
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        value = register_value(trial, operand->reg.value);
    } else {
        uint64_t offset = operand_address(trial, operand) - DATA_START;
        for (unsigned i = 0; i < sizeof value; i++)
            if (offset + i < DATA_BYTES)
                value |= (uint64_t)trial->before.data[offset + i] << 8 * i;
    }
    return operand->size < 64 ? value & ~(UINT64_MAX << operand->size) : value;
}

void trial_write(struct trial *trial, uint64_t address, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (address + i - DATA_START < DATA_BYTES)
            trial->before.data[address + i - DATA_START] = ((const uint8_t *)bytes)[i];
}

bool is_branch(const struct decoded *decoded) {
    ZydisInstructionCategory category = decoded->info.meta.category;
    return category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_RET ||
           category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR;
}

bool is_string(const struct decoded *decoded) {
    return decoded->info.meta.category == ZYDIS_CATEGORY_STRINGOP;
}

bool is_repeated(const struct decoded *decoded) {
    return decoded->info.attributes &
           (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
}

bool is_transcendental(const struct decoded *decoded) {
    return IS(decoded, M(FSIN), M(FCOS), M(FSINCOS), M(FPTAN), M(FPATAN), M(F2XM1), M(FYL2X),
              M(FYL2XP1));
}
