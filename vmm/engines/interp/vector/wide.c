// The instructions of AVX and AVX2 that move whole vectors, or whose halves are not independent.
#include "vmm/engines/interp/vector/wide.h"

static union wide get_ymm(struct interp *cpu, unsigned index) {
    union wide value = {{get_xmm(cpu, index)}};
    memcpy(&value.halves[1], upper_half(cpu, index), XMM_BYTES);
    return value;
}

static void set_ymm(struct interp *cpu, unsigned index, union vector low, union vector high) {
    set_xmm(cpu, index, low);
    memcpy(upper_half(cpu, index), &high, XMM_BYTES);
}

union wide get_wide(struct interp *cpu, const struct instruction *instruction, unsigned n) {
    const struct operand *operand = &instruction->operands[n];
    if (operand->kind == OPERAND_XMM)
        return get_ymm(cpu, operand->index);
    union wide value = {0};
    if (operand->size > sizeof(uint64_t))
        load_bytes(cpu, address_of(cpu, instruction), &value, operand->size);
    else
        value.u64[0] = get_operand(cpu, instruction, n);
    return value;
}

void put_wide(struct interp *cpu, const struct instruction *instruction, const union wide *value) {
    const struct operand *operand = &instruction->operands[0];
    if (operand->kind == OPERAND_MEMORY)
        store_bytes(cpu, address_of(cpu, instruction), value, operand->size);
    else
        set_ymm(cpu, operand->index, value->halves[0],
                instruction->is_long ? value->halves[1] : (union vector){0});
}

static size_t width_of(const struct instruction *instruction) {
    return instruction->is_long ? YMM_BYTES : XMM_BYTES;
}

// In the handlers below, the variant is the size of a lane.
static bool is_negative(const union wide *value, size_t size, size_t i) {
    return value->u8[(i + 1) * size - 1] & 0x80;
}

static void move(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    const union wide value = get_wide(cpu, instruction, 1);
    put_wide(cpu, instruction, &value);
}

static void move_aligned(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    if (has_operand(instruction, OPERAND_MEMORY) &&
        address_of(cpu, instruction) % width_of(instruction))
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    move(cpu, instruction);
}

static void clear_registers(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    memset(upper_half(cpu, 0), 0, sizeof cpu->registers->extensions.ymm_high);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_VZEROALL)
        memset(cpu->registers->fpu.xmm, 0, sizeof cpu->registers->fpu.xmm);
}

static void broadcast(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    union wide value = get_wide(cpu, instruction, 1);
    for (size_t filled = instruction->variant; filled < YMM_BYTES; filled *= 2)
        memcpy(value.u8 + filled, value.u8, filled);
    put_wide(cpu, instruction, &value);
}

static void insert_half(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    union wide value = get_wide(cpu, instruction, 1);
    value.halves[instruction->immediate & 1] = get_wide(cpu, instruction, 2).halves[0];
    put_wide(cpu, instruction, &value);
}

static void extract_half(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    const union wide value = {{get_wide(cpu, instruction, 1).halves[instruction->immediate & 1]}};
    put_wide(cpu, instruction, &value);
}

// For each half, the immediate has two bits that choose it and one that clears it.
static void permute_halves(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    const union wide sources[] = {get_wide(cpu, instruction, 1), get_wide(cpu, instruction, 2)};
    union wide result = {0};
    for (unsigned i = 0, choice = instruction->immediate; i < 2; i++, choice >>= 4)
        if (!(choice & 8))
            result.halves[i] = sources[choice >> 1 & 1].halves[choice & 1];
    put_wide(cpu, instruction, &result);
}

static void permute_by_immediate(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    union wide source = get_wide(cpu, instruction, 1), result;
    for (unsigned i = 0; i < 4; i++)
        result.u64[i] = source.u64[instruction->immediate >> 2 * i & 3];
    put_wide(cpu, instruction, &result);
}

static void permute_by_vector(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    union wide source = get_wide(cpu, instruction, 2), result = get_wide(cpu, instruction, 1);
    for (unsigned i = 0; i < 8; i++)
        result.u32[i] = source.u32[result.u32[i] & 7];
    put_wide(cpu, instruction, &result);
}

static void gather_signs(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    const union wide source = get_wide(cpu, instruction, 1);
    uint64_t signs = 0;
    for (size_t i = 0, count = width_of(instruction) / instruction->variant; i < count; i++)
        signs |= (uint64_t)is_negative(&source, instruction->variant, i) << i;
    cpu->gpr[instruction->operands[0].index] = signs;
}

// VPTEST looks at all bits, and the others at the signs of the lanes.
static void test_bits(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    const union wide mask = get_wide(cpu, instruction, 0), source = get_wide(cpu, instruction, 1);
    const unsigned size = instruction->variant;
    const uint64_t tested = size ? sign_bit(size) | sign_bit(8) : UINT64_MAX;
    uint64_t inside = 0, outside = 0;
    for (size_t i = 0; i < width_of(instruction) / sizeof(uint64_t); i++) {
        inside |= source.u64[i] & mask.u64[i] & tested;
        outside |= source.u64[i] & ~mask.u64[i] & tested;
    }
    set_flags(cpu, FLAGS_STATUS, (inside ? 0 : FLAG_ZF) | (outside ? 0 : FLAG_CF));
}

// A lane that is not chosen cannot fault.
static void move_masked(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    const bool stores = instruction->operands[0].kind == OPERAND_MEMORY;
    const size_t size = instruction->variant, count = width_of(instruction) / size;
    const uint64_t address = address_of(cpu, instruction);
    const union wide mask = get_wide(cpu, instruction, 1);
    union wide value = stores ? get_wide(cpu, instruction, 2) : (union wide){0};
    for (size_t i = 0; i < count; i++)
        if (is_negative(&mask, size, i))
            check_access(cpu, address + i * size, size, stores ? RIGHT_WRITE : RIGHT_READ);
    for (size_t i = 0; i < count; i++)
        if (is_negative(&mask, size, i) && stores)
            store_bytes(cpu, address + i * size, value.u8 + i * size, size);
        else if (is_negative(&mask, size, i))
            load_bytes(cpu, address + i * size, value.u8 + i * size, size);
    if (!stores)
        put_wide(cpu, instruction, &value);
}

// The variant is the size of an index. The fourth operand is the register of the indices. How many
// lanes are done when one faults is the implementation's choice. Here it is none.
static void gather(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    const size_t size = instruction->size, index_size = instruction->variant;
    const union wide old = get_wide(cpu, instruction, 0), mask = get_wide(cpu, instruction, 2),
                     indices = get_wide(cpu, instruction, 3);
    struct instruction moved = *instruction;
    union wide result = {0};
    for (size_t i = 0; i < width_of(instruction) / max64(size, index_size); i++) {
        const uint64_t index = index_size == 4 ? (uint64_t)(int32_t)indices.u32[i] : indices.u64[i];
        moved.displacement = (int64_t)(instruction->displacement + (index << instruction->scale));
        if (is_negative(&mask, size, i))
            load_bytes(cpu, address_of(cpu, &moved), result.u8 + i * size, size);
        else
            memcpy(result.u8 + i * size, old.u8 + i * size, size);
    }
    put_wide(cpu, instruction, &result);
    set_ymm(cpu, instruction->operands[2].index, (union vector){0}, (union vector){0});
}

#define ROW(name, execute, size) \
    { ZYDIS_MNEMONIC_##name, size, execute }

static const struct wide_entry {
    ZydisMnemonic mnemonic;
    unsigned size;
    handler *execute;
} entries[] = {
    // clang-format off
    ROW(VMOVDQU, move, 0), ROW(VMOVUPS, move, 0), ROW(VMOVUPD, move, 0), ROW(VLDDQU, move, 0),
    ROW(VMOVDQA, move_aligned, 0), ROW(VMOVAPS, move_aligned, 0), ROW(VMOVAPD, move_aligned, 0),
    ROW(VMOVNTDQA, move_aligned, 0), ROW(VMOVNTDQ, move_aligned, 0),
    ROW(VMOVNTPS, move_aligned, 0), ROW(VMOVNTPD, move_aligned, 0),
    ROW(VZEROUPPER, clear_registers, 0), ROW(VZEROALL, clear_registers, 0),
    ROW(VPBROADCASTB, broadcast, 1), ROW(VPBROADCASTW, broadcast, 2),
    ROW(VPBROADCASTD, broadcast, 4), ROW(VPBROADCASTQ, broadcast, 8),
    ROW(VBROADCASTSS, broadcast, 4), ROW(VBROADCASTSD, broadcast, 8),
    ROW(VBROADCASTF128, broadcast, 16), ROW(VBROADCASTI128, broadcast, 16),
    ROW(VINSERTF128, insert_half, 0), ROW(VINSERTI128, insert_half, 0),
    ROW(VEXTRACTF128, extract_half, 0), ROW(VEXTRACTI128, extract_half, 0),
    ROW(VPERM2F128, permute_halves, 0), ROW(VPERM2I128, permute_halves, 0),
    ROW(VPERMQ, permute_by_immediate, 0), ROW(VPERMPD, permute_by_immediate, 0),
    ROW(VPERMD, permute_by_vector, 0), ROW(VPERMPS, permute_by_vector, 0),
    ROW(VPMOVMSKB, gather_signs, 1), ROW(VMOVMSKPS, gather_signs, 4), ROW(VMOVMSKPD, gather_signs, 8),
    ROW(VPTEST, test_bits, 0), ROW(VTESTPS, test_bits, 4), ROW(VTESTPD, test_bits, 8),
    ROW(VMASKMOVPS, move_masked, 4), ROW(VMASKMOVPD, move_masked, 8),
    ROW(VPMASKMOVD, move_masked, 4), ROW(VPMASKMOVQ, move_masked, 8),
    ROW(VGATHERDPS, gather, 4), ROW(VGATHERDPD, gather, 4),
    ROW(VGATHERQPS, gather, 8), ROW(VGATHERQPD, gather, 8),
    ROW(VPGATHERDD, gather, 4), ROW(VPGATHERDQ, gather, 4),
    ROW(VPGATHERQD, gather, 8), ROW(VPGATHERQQ, gather, 8),
    // clang-format on
    {0},
};

handler *wide_family(const struct decoded *decoded, struct instruction *instruction) {
    const struct wide_entry *entry = entries;
    while (entry->execute && entry->mnemonic != decoded->info.mnemonic)
        entry++;
    instruction->variant = entry->size;
    if (entry->execute == gather) {
        const ZydisRegister indices = decoded->operands[1].mem.index;
        instruction->operands[3] =
            (struct operand){OPERAND_XMM, ZydisRegisterGetId(indices), YMM_BYTES};
        instruction->index = ZERO;
        instruction->is_long = decoded->info.raw.vex.L;
    }
    return entry->execute;
}
