#include "t/differential/generate.h"

#include "t/differential/addresses.h"
#include "t/differential/values.h"
#include "vmm/base/allocate.h"
#include "vmm/cpu/xsave.h"

enum { ATTEMPTS = 2000, MASK_PRECISION_AND_UNDERFLOW = 0x30, X87_RAISED = 0x80ff };

static size_t write_optional_prefixes(uint64_t *stream, uint8_t *bytes) {
    static const uint8_t segments[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x64, 0x65, 0x65};
    size_t length = 0;
    if (one_in(stream, 8))
        bytes[length++] = segments[random_below(stream, sizeof segments)];
    if (one_in(stream, 6))
        bytes[length++] = 0x67;
    return length;
}

static uint8_t vary_addressing(uint64_t *stream, uint8_t modrm) {
    uint8_t mode = random_below(stream, 3) << 6;
    return mode | (modrm & 0x38) | (one_in(stream, 3) ? 4 : random_below(stream, 8));
}

static void choose_immediates(uint64_t *stream, struct trial *trial) {
    for (unsigned i = 0; i < 2; i++) {
        unsigned bits = trial->decoded.info.raw.imm[i].size;
        uint64_t value = bits ? edge_integer(stream, bits) : 0;
        memcpy(trial->bytes + trial->decoded.info.raw.imm[i].offset, &value, bits / 8);
    }
}

// AMD reads REP on LOOPE and LOOPNE as the condition, and REP REX.B NOP as XCHG. Intel does
// neither.
static bool means_two_things(const struct decoded *decoded) {
    const ZydisDecodedInstruction *info = &decoded->info;
    if (IS(decoded, M(PAUSE)))
        return info->raw.rex.B;
    for (unsigned i = 0; IS(decoded, M(LOOPE), M(LOOPNE)) && i < info->raw.prefix_count; i++)
        if (info->raw.prefixes[i].value == 0xf2 || info->raw.prefixes[i].value == 0xf3)
            return true;
    return false;
}

// A form's first encodings have no needless prefix, and are the ones that compilers use.
static bool choose_instruction(uint64_t *stream, struct trial *trial, const struct form *form) {
    const struct encoding *encodings = form->encodings.items;
    struct encoding encoding = encodings[random_below(stream, form->encodings.count)];
    if (one_in(stream, 2)) {
        encoding.prefixes = encodings[0].prefixes;
        encoding.is_wide = encodings[0].is_wide;
    }
    if (encoding.vex_map && !one_in(stream, 4)) // An instruction that takes none will not decode.
        encoding.extra_register = random_below(stream, 16);
    if (encoding.has_modrm && encoding.modrm < 0xc0)
        encoding.modrm = vary_addressing(stream, encoding.modrm);
    random_fill(stream, trial->bytes, sizeof trial->bytes);
    size_t length = write_optional_prefixes(stream, trial->bytes);
    uint8_t rex = one_in(stream, 2) ? 0 : 0x40 | random_below(stream, 8);
    encoding_write(&encoding, rex, trial->bytes + length);
    if (!decode_briefly(&trial->decoded, INSTRUCTION_ADDRESS, trial->bytes, sizeof trial->bytes))
        return false;
    length = trial->decoded.info.length;
    memset(trial->bytes + length, OPCODE_INT3, sizeof trial->bytes - length);
    choose_immediates(stream, trial);
    return trial_decode(trial) && form_matches(form, &trial->decoded) &&
           !means_two_things(&trial->decoded);
}

static enum lanes lanes_for(uint64_t *stream, const struct decoded *decoded,
                            const ZydisDecodedOperand *operand) {
    if (one_in(stream, 16))
        return random_below(stream, LANES);
    if (IS(decoded, M(PCMPESTRI), M(PCMPESTRM), M(PCMPISTRI), M(PCMPISTRM), M(VPCMPESTRI),
           M(VPCMPESTRM), M(VPCMPISTRI), M(VPCMPISTRM)))
        return one_in(stream, 3) ? LANES_16 : LANES_TEXT;
    if (operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32)
        return LANES_SINGLE;
    if (operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT64)
        return LANES_DOUBLE;
    unsigned bits = operand->element_size;
    if (bits < 8 || bits > 64 || one_in(stream, 4))
        return random_below(stream, LANES_64 + 1);
    return __builtin_ctz(bits / 8);
}

// Equal and nearly equal operands are where comparisons and cancellation go wrong.
static void echo_bytes(uint64_t *stream, uint8_t *bytes, const uint8_t *source, size_t size) {
    memmove(bytes, source, size);
    if (one_in(stream, 2)) {
        size_t bit = random_below(stream, 8 * size);
        bytes[bit / 8] ^= 1 << bit % 8;
    }
}

static void choose_integers(uint64_t *stream, struct trial *trial) {
    uint64_t *gpr = trial->before.gpr;
    for (unsigned i = 0; i < GPR_COUNT; i++) {
        unsigned bits = trial->decoded.info.operand_width;
        gpr[i] = edge_integer(stream, bits);
        if (bits < 64 && one_in(stream, 2))
            gpr[i] ^= random_next(stream) << bits;
        if (i > 0 && one_in(stream, 8))
            gpr[i] = gpr[random_below(stream, i)];
    }
    if (IS(&trial->decoded, M(DIV), M(IDIV)) && one_in(stream, 2))
        gpr[RDX] = -random_below(stream, 2); // a quotient that fits
    if (IS(&trial->decoded, M(PCMPESTRI), M(PCMPESTRM), M(VPCMPESTRI), M(VPCMPESTRM)) &&
        !one_in(stream, 4)) {
        gpr[RAX] = random_below(stream, 24) - 6;
        gpr[RDX] = random_below(stream, 24) - 6;
    }
    trial->before.flags = FLAG_FIXED | FLAG_IF | (random_next(stream) & (FLAGS_STATUS | FLAG_DF));
}

static void choose_x87_stack(uint64_t *stream, struct fpu *fpu) {
    for (unsigned i = 0; i < 8; i++) {
        edge_extended(stream, fpu->st[i]);
        if (i > 0 && one_in(stream, 10))
            echo_bytes(stream, fpu->st[i], fpu->st[0], sizeof fpu->st[i]);
    }
}

static void choose_fpu(uint64_t *stream, struct trial *trial) {
    struct fpu *fpu = &trial->before.fpu;
    random_fill(stream, fpu->xmm, sizeof fpu->xmm);
    memset(trial->before.ymm_high, 0, sizeof trial->before.ymm_high);
    if (!one_in(stream, 4))
        random_fill(stream, trial->before.ymm_high, sizeof trial->before.ymm_high);
    fpu->mxcsr = edge_mxcsr(stream);
    edge_x87_environment(stream, fpu);
    choose_x87_stack(stream, fpu);
    if (is_transcendental(&trial->decoded)) { // whether these two arise depends on the last bit
        fpu->control |= MASK_PRECISION_AND_UNDERFLOW;
        fpu->status &= ~X87_RAISED;
    }
}

static bool is_ymm(ZydisRegister name) {
    return ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_YMM;
}

// The bytes of an MMX or XMM register, or of the lower half of a YMM register, or NULL.
static uint8_t *vector_register(struct fpu *fpu, ZydisRegister name) {
    unsigned number = (uint8_t)ZydisRegisterGetId(name);
    if (ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_MMX)
        return fpu->st[(number - (fpu->status >> 11)) % 8];
    return ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_XMM || is_ymm(name) ? fpu->xmm[number]
                                                                             : NULL;
}

// The host has more components and a second layout, so a wrong header has only bits that all lack.
static void choose_xsave_image(uint64_t *stream, const struct fpu *fpu, uint8_t *image) {
    enum { HEADER = 512, HEADER_BYTES = 64 };
    random_fill(stream, image, XSAVE_BYTES);
    fpu_to_fxsave(fpu, image);
    memset(image + HEADER, 0, HEADER_BYTES);
    image[HEADER] = random_below(stream, XSAVE_ALL + 1);
    if (one_in(stream, 16))
        image[HEADER + 5 + random_below(stream, 10)] = 1;
}

static void choose_fpu_image(uint64_t *stream, const struct decoded *decoded, uint8_t *image) {
    struct fpu fpu = {.mxcsr = edge_mxcsr(stream)};
    edge_x87_environment(stream, &fpu);
    choose_x87_stack(stream, &fpu);
    random_fill(stream, fpu.xmm, sizeof fpu.xmm);
    if (one_in(stream, 16))
        fpu.mxcsr |= UINT32_C(1) << (18 + random_below(stream, 14)); // AMD has a use for bit 17
    if (IS(decoded, M(XRSTOR), M(XRSTOR64)))
        choose_xsave_image(stream, &fpu, image);
    else if (IS(decoded, M(LDMXCSR), M(VLDMXCSR)))
        memcpy(image, &fpu.mxcsr, 4);
    else if (IS(decoded, M(FXRSTOR), M(FXRSTOR64)))
        fpu_to_fxsave(&fpu, image);
    else if (one_in(stream, 2))
        fpu_to_fnsave(&fpu, image);
    else
        random_fill(stream, image, FNSAVE_BYTES);
}

// `value` holds the previous operand, and has room for the largest.
static void choose_value(uint64_t *stream, const struct decoded *decoded,
                         const ZydisDecodedOperand *operand, bool may_echo, uint8_t *value) {
    if (IS(decoded, M(LDMXCSR), M(VLDMXCSR), M(XRSTOR), M(XRSTOR64), M(FXRSTOR), M(FXRSTOR64),
           M(FLDENV), M(FRSTOR)))
        choose_fpu_image(stream, decoded, value);
    else if (IS(decoded, M(FBLD)))
        edge_decimal(stream, value);
    else if (operand->size == 80)
        edge_extended(stream, value);
    else if (may_echo && one_in(stream, 8))
        echo_bytes(stream, value, value, min64(operand->size / 8, 16));
    else
        for (size_t at = 0; at < 32; at += 16)
            edge_vector(stream, lanes_for(stream, decoded, operand), value + at);
}

static void choose_operands(uint64_t *stream, struct trial *trial) {
    const struct decoded *decoded = &trial->decoded;
    uint8_t value[XSAVE_BYTES] = {0};
    for (unsigned i = 0; i < decoded->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        uint8_t *vector = operand->type == ZYDIS_OPERAND_TYPE_REGISTER
                              ? vector_register(&trial->before.fpu, operand->reg.value)
                              : NULL;
        if (vector) {
            choose_value(stream, decoded, operand, i > 0, value);
            memcpy(vector, value, operand->reg.value >= ZYDIS_REGISTER_XMM0 ? 16 : 8);
            if (is_ymm(operand->reg.value))
                memcpy(trial->before.ymm_high[operand->reg.value - ZYDIS_REGISTER_YMM0], value + 16,
                       16);
        } else if (is_accessed_memory(decoded, operand)) {
            choose_value(stream, decoded, operand, i > 0, value);
            trial_write(trial, operand_address(trial, operand), value,
                        IS(decoded, M(XRSTOR), M(XRSTOR64))
                            ? XSAVE_BYTES
                            : min64(operand->size / 8, sizeof value));
        }
    }
}

// By chance alone, a comparison with memory would seldom find it equal.
static void make_memory_equal(uint64_t *stream, struct trial *trial) {
    const uint64_t *gpr = trial->before.gpr;
    const ZydisDecodedOperand *operand = &trial->decoded.operands[0];
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || one_in(stream, 2))
        return;
    uint64_t address = operand_address(trial, operand), size = operand->size / 8;
    bool is_pair = !IS(&trial->decoded, M(CMPXCHG));
    trial_write(trial, address, &gpr[RAX], is_pair ? size / 2 : size);
    if (is_pair && !one_in(stream, 4))
        trial_write(trial, address + size / 2, &gpr[RDX], size / 2);
}

// Fills a stretch around each operand with the accumulator, so that REPE goes on for a while.
static void make_strings_equal(uint64_t *stream, struct trial *trial) {
    int64_t size = trial->decoded.info.operand_width / 8, reach = (int64_t)random_below(stream, 40);
    for (unsigned i = 0; i < trial->decoded.info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &trial->decoded.operands[i];
        for (int64_t n = -reach; operand->type == ZYDIS_OPERAND_TYPE_MEMORY && n < reach; n++)
            trial_write(trial, operand_address(trial, operand) + n * size, trial->before.gpr, size);
    }
}

// TF and AC would trap in the signal handler, which belongs to the host.
static void tame_popped_flags(uint64_t *stream, struct trial *trial) {
    uint64_t flags = random_next(stream) & ~(uint64_t)(FLAG_TF | FLAG_AC);
    trial_write(trial, trial->before.gpr[RSP], &flags, sizeof flags);
}

// Indices stay small, so that every lane is in the data pages or in the holes around them.
static void choose_indices(uint64_t *stream, struct trial *trial) {
    const ZydisDecodedInstruction *info = &trial->decoded.info;
    const size_t size = info->opcode & 1 ? 8 : 4;
    const uint8_t number = ZydisRegisterGetId(trial->decoded.operands[1].mem.index);
    for (size_t at = 0; at < 32; at += size) {
        const int64_t index = (int64_t)random_below(stream, 128) - 64;
        memcpy((at < 16 ? trial->before.fpu.xmm : trial->before.ymm_high)[number] + at % 16, &index,
               size);
    }
}

static void choose_memory(uint64_t *stream, struct trial *trial) {
    const struct decoded *decoded = &trial->decoded;
    choose_operands(stream, trial);
    if (decoded->info.meta.isa_set == ZYDIS_ISA_SET_AVX2GATHER)
        choose_indices(stream, trial);
    else if (IS(decoded, M(CMPXCHG), M(CMPXCHG8B), M(CMPXCHG16B)))
        make_memory_equal(stream, trial);
    else if (IS(decoded, M(POPF), M(POPFQ)))
        tame_popped_flags(stream, trial);
    else if (is_string(decoded) && decoded->info.cpu_flags->modified && one_in(stream, 2))
        make_strings_equal(stream, trial);
}

// XRSTOR must not touch the components that only the host has.
static bool limit_components(uint64_t *stream, struct trial *trial) {
    if (!IS(&trial->decoded, M(XRSTOR), M(XRSTOR64)))
        return true;
    const uint64_t address = operand_address(trial, &trial->decoded.operands[0]);
    trial->before.gpr[RAX] = random_below(stream, XSAVE_ALL + 1);
    trial->before.gpr[RDX] = 0;
    return address == operand_address(trial, &trial->decoded.operands[0]);
}

bool generate_trial(struct trial *trial, const struct form *form, uint64_t stream,
                    const uint8_t background[DATA_BYTES]) {
    trial->before.rip = INSTRUCTION_ADDRESS;
    trial->before.vector = NO_EXCEPTION;
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (!choose_instruction(&stream, trial, form))
            continue;
        choose_integers(&stream, trial);
        if (!aim_memory_operands(&stream, trial) || !limit_components(&stream, trial))
            continue;
        memcpy(trial->before.data, background, DATA_BYTES);
        choose_fpu(&stream, trial);
        choose_memory(&stream, trial);
        if (!is_branch(&trial->decoded) || aim_branch(&stream, trial))
            return true;
    }
    return false;
}
