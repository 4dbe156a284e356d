#include "t/differential/addresses.h"

#include "t/differential/values.h"

// With either four or five levels of page tables.
#define NOT_CANONICAL UINT64_C(0x4000000000000000)

enum { MARGIN = 2 * PAGE_BYTES, CACHE_LINE_BYTES = 64 };

bool is_accessed_memory(const struct decoded *decoded, const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           (operand->mem.type == ZYDIS_MEMOP_TYPE_MEM ||
            operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB) &&
           decoded->info.meta.isa_set != ZYDIS_ISA_SET_MPX;
}

// For these, how much is accessed, and so whether it faults, is the implementation's choice.
static bool must_not_fault(const struct decoded *decoded) {
    return IS(decoded, M(MASKMOVQ), M(MASKMOVDQU), M(VMASKMOVDQU), M(FXRSTOR), M(FXRSTOR64),
              M(XRSTOR), M(XRSTOR64)) ||
           (IS(decoded, M(VMOVDDUP)) && decoded->operands[1].size == 256) ||
           (IS(decoded, M(MOVSXD)) && decoded->info.operand_width == 16);
}

static bool is_well_inside(uint64_t address) {
    return address >= DATA_START && address < READ_ONLY_START - 1024;
}

// A string instruction that starts here meets a hole before it meets anything else.
static bool is_safe(uint64_t address) {
    return address - (DATA_START - MARGIN) < DATA_BYTES + 2 * MARGIN ||
           address - NOT_CANONICAL < ARENA_END;
}

static uint64_t choose_address(uint64_t *stream, unsigned size) {
    uint64_t address = DATA_START + random_below(stream, READ_ONLY_START - DATA_START);
    if (one_in(stream, 5)) {
        uint64_t reach = one_in(stream, 4) ? 128 : size + 1;
        address = DATA_START + random_below(stream, 4) * PAGE_BYTES;
        address += random_below(stream, 2 * reach) - reach;
    } else if (one_in(stream, 64)) {
        address += NOT_CANONICAL;
    }
    if (size >= 16 ? !one_in(stream, 6) : one_in(stream, 3))
        address &= size > 512 ? ~UINT64_C(63) : size == 32 ? ~UINT64_C(31) : ~UINT64_C(15);
    return address;
}

static void add_to_displacement(struct trial *trial, uint64_t distance) {
    const ZydisDecodedInstruction *info = &trial->decoded.info;
    uint64_t displacement = info->raw.disp.value + distance;
    memcpy(trial->bytes + info->raw.disp.offset, &displacement, info->raw.disp.size / 8);
    trial_decode(trial);
}

// This may miss, by a little or by much; the caller checks.
static void aim_operand(uint64_t *stream, struct trial *trial, const ZydisDecodedOperand *operand,
                        uint64_t target) {
    uint64_t *gpr = trial->before.gpr;
    unsigned base = gpr_index(operand->mem.base), index = gpr_index(operand->mem.index);
    if (index < GPR_COUNT && (base >= GPR_COUNT || base == index))
        gpr[index] = random_below(stream, 1 << 20) - (1 << 19);
    int64_t distance = (int64_t)(target - operand_address(trial, operand));
    if (base >= GPR_COUNT)
        add_to_displacement(trial, distance);
    else
        gpr[base] += base == index ? distance / (operand->mem.scale + 1) : distance;
}

static void choose_repetitions(uint64_t *stream, struct trial *trial) {
    uint64_t *count = &trial->before.gpr[RCX];
    if (one_in(stream, 64))
        return; // most likely until a fault
    *count = random_below(stream, one_in(stream, 16) ? 2000 : one_in(stream, 2) ? 40 : 4);
    if (trial->decoded.info.address_width == 32)
        *count |= random_next(stream) << 32;
}

// A locked access across two cache lines stalls the whole host, and Linux may punish it.
static bool locks_bus(const struct decoded *decoded, uint64_t address, unsigned size) {
    bool is_locked = decoded->info.attributes & ZYDIS_ATTRIB_HAS_LOCK || IS(decoded, M(XCHG));
    return is_locked && address % CACHE_LINE_BYTES + size > CACHE_LINE_BYTES;
}

static bool is_operand_safe(const struct trial *trial, const ZydisDecodedOperand *operand) {
    uint64_t address = operand_address(trial, operand);
    if (locks_bus(&trial->decoded, address, operand->size / 8))
        return false;
    return must_not_fault(&trial->decoded) ? is_well_inside(address) : is_safe(address);
}

bool aim_memory_operands(uint64_t *stream, struct trial *trial) {
    const struct decoded *decoded = &trial->decoded;
    const ZydisDecodedOperand *operands = decoded->operands;
    uint64_t target = 0;
    if (is_repeated(decoded))
        choose_repetitions(stream, trial);
    if (IS(decoded, M(ENTER))) // it copies from the old frame, which Zydis does not list
        trial->before.gpr[RBP] = choose_address(stream, 8);
    for (unsigned i = 0; i < decoded->info.operand_count; i++) {
        if (!is_accessed_memory(decoded, &operands[i]))
            continue;
        bool overlaps = target && one_in(stream, 3);
        target = overlaps ? target + random_below(stream, 33) - 16
                          : choose_address(stream, operands[i].size / 8);
        aim_operand(stream, trial, &operands[i], target);
    }
    for (unsigned i = 0; i < decoded->info.operand_count; i++)
        if (is_accessed_memory(decoded, &operands[i]) && !is_operand_safe(trial, &operands[i]))
            return false;
    return true;
}

// A jump into the instruction itself would run bytes that nobody chose.
static bool is_safe_target(uint64_t target) {
    return (target >= ARENA_START && target < ARENA_END &&
            target - INSTRUCTION_ADDRESS >= MAX_INSTRUCTION_BYTES) ||
           target == NOT_CANONICAL;
}

static uint64_t choose_target(uint64_t *stream) {
    if (one_in(stream, 16))
        return one_in(stream, 2) ? NOT_CANONICAL : DATA_START;
    return CODE_START + random_below(stream, PAGE_BYTES);
}

static bool aim_relative_branch(struct trial *trial, uint64_t target) {
    struct decoded *decoded = &trial->decoded;
    uint64_t distance = target - decoded_end(decoded);
    memcpy(trial->bytes + decoded->info.raw.imm[0].offset, &distance,
           decoded->info.raw.imm[0].size / 8);
    trial_decode(trial);
    return is_safe_target(decoded_branch_target(decoded));
}

bool aim_branch(uint64_t *stream, struct trial *trial) {
    const ZydisDecodedOperand *operand = &trial->decoded.operands[0];
    uint64_t target = choose_target(stream), *gpr = trial->before.gpr;
    if (trial->decoded.info.raw.imm[0].is_relative)
        return aim_relative_branch(trial, target);
    if (IS(&trial->decoded, M(RET)))
        trial_write(trial, gpr[RSP], &target, sizeof target);
    else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        trial_write(trial, operand_address(trial, operand), &target, sizeof target);
    else if (operand->reg.value == ZYDIS_REGISTER_RSP && IS(&trial->decoded, M(CALL)))
        return is_safe_target(gpr[RSP]);
    else
        gpr[gpr_index(operand->reg.value)] = target;
    return is_safe_target(target);
}
