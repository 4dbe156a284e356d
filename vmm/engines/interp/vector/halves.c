// Runs an instruction of AVX as its counterpart in SSE, once for each half of its operands.
//
// For that time the CPU's XMM registers are replaced by three stand-ins, and floating-point
// exceptions are put off. So nothing changes, or faults, until both halves are done.
#include "vmm/engines/interp/vector/number.h"
#include "vmm/engines/interp/vector/wide.h"

// The stand-ins. SSE takes a third input from XMM0.
enum { THIRD, FIRST, SECOND, STAND_INS };

// How the upper half differs from the lower.
enum arrangement {
    ALIKE,
    SAME_SECOND,   // Both use the same second input, which is a shift's count.
    WIDENING,      // Its input is the second half of a narrower source.
    NARROWING,     // Its result goes into the lower half, behind that of the other.
    TWO_BITS_EACH, // It uses the next bits of the immediate.
    THREE_BITS_EACH,
    FOUR_BITS_EACH,
    FUSED, // The destination is the third input.
};

static enum arrangement arrangement_of(ZydisMnemonic mnemonic) {
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_PSLLW:
    case ZYDIS_MNEMONIC_PSLLD:
    case ZYDIS_MNEMONIC_PSLLQ:
    case ZYDIS_MNEMONIC_PSRLW:
    case ZYDIS_MNEMONIC_PSRLD:
    case ZYDIS_MNEMONIC_PSRLQ:
    case ZYDIS_MNEMONIC_PSRAW:
    case ZYDIS_MNEMONIC_PSRAD:
    case ZYDIS_MNEMONIC_PSLLDQ:
    case ZYDIS_MNEMONIC_PSRLDQ:
        return SAME_SECOND;
    case ZYDIS_MNEMONIC_PMOVSXBD ... ZYDIS_MNEMONIC_PMOVZXWQ:
    case ZYDIS_MNEMONIC_CVTPS2PD:
    case ZYDIS_MNEMONIC_CVTDQ2PD:
    case ZYDIS_MNEMONIC_VCVTPH2PS:
        return WIDENING;
    case ZYDIS_MNEMONIC_CVTPD2PS:
    case ZYDIS_MNEMONIC_CVTPD2DQ:
    case ZYDIS_MNEMONIC_CVTTPD2DQ:
    case ZYDIS_MNEMONIC_VCVTPS2PH:
        return NARROWING;
    case ZYDIS_MNEMONIC_BLENDPD:
    case ZYDIS_MNEMONIC_SHUFPD:
        return TWO_BITS_EACH;
    case ZYDIS_MNEMONIC_MPSADBW:
        return THREE_BITS_EACH;
    case ZYDIS_MNEMONIC_BLENDPS:
        return FOUR_BITS_EACH;
    case ZYDIS_MNEMONIC_VFMADD132PS:
        return FUSED;
    default:
        return ALIKE;
    }
}

static bool is_input(const struct operand *operand) {
    return operand->kind != OPERAND_NONE && operand->kind != OPERAND_IMMEDIATE;
}

// An instruction with one input has it as the second, and zeros as the first.
static void get_inputs_of(struct interp *cpu, const struct instruction *instruction,
                          enum arrangement arrangement, union wide inputs[STAND_INS]) {
    const bool has_two = is_input(&instruction->operands[2]) || arrangement == SAME_SECOND;
    const unsigned second = has_two ? 2 : 1;
    inputs[FIRST] = has_two ? get_wide(cpu, instruction, 1) : (union wide){0};
    inputs[SECOND] = get_wide(cpu, instruction, second);
    if (arrangement == FUSED || is_input(&instruction->operands[3]))
        inputs[THIRD] = get_wide(cpu, instruction, arrangement == FUSED ? 0 : 3);
    else
        inputs[THIRD] = (union wide){0};
    if (arrangement == SAME_SECOND)
        inputs[SECOND].halves[1] = inputs[SECOND].halves[0];
    else if (arrangement == WIDENING)
        memmove(&inputs[SECOND].halves[1], inputs[SECOND].u8 + instruction->operands[1].size / 2,
                sizeof(uint64_t));
    else if (arrangement == TWO_BITS_EACH && !has_two) // VPERMILPD
        inputs[FIRST] = inputs[SECOND];
}

static void execute_halves(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    const enum arrangement arrangement = arrangement_of(instruction->mnemonic);
    union wide inputs[STAND_INS], result = {0};
    get_inputs_of(cpu, instruction, arrangement, inputs);
    if (instruction->operands[0].kind == OPERAND_MEMORY)
        check_access(cpu, address_of(cpu, instruction), instruction->operands[0].size, RIGHT_WRITE);

    struct instruction inner = *instruction;
    inner.operands[0] = (struct operand){OPERAND_XMM, FIRST, XMM_BYTES};
    inner.operands[1] = (struct operand){OPERAND_XMM, SECOND, XMM_BYTES};
    struct postponed postponed = {0};
    union vector stand_ins[STAND_INS];
    cpu->xmm = stand_ins;
    cpu->postponed = &postponed;
    for (unsigned half = 0; half <= instruction->is_long; half++) {
        for (unsigned i = 0; i < STAND_INS; i++)
            stand_ins[i] = inputs[i].halves[half];
        postponed.round = 0;
        vector_handler_of(instruction)(cpu, &inner);
        result.halves[half] = stand_ins[FIRST];
        if (arrangement >= TWO_BITS_EACH && arrangement <= FOUR_BITS_EACH)
            inner.immediate >>= 2 + arrangement - TWO_BITS_EACH;
    }
    cpu->xmm = cpu->registers->fpu.xmm;
    cpu->postponed = NULL;

    struct calculation calculation = begin_calculation(cpu, instruction);
    for (unsigned round = 0; round < postponed.round; round++) {
        calculation.raised = postponed.raised[round];
        report_exceptions(cpu, instruction, &calculation);
    }
    if (arrangement == NARROWING)
        result = (union wide){.u64 = {result.u64[0], result.u64[2]}};
    put_wide(cpu, instruction, &result);
}

// For an instruction that writes no vector register but, perhaps, XMM0.
static void execute_as_sse(struct interp *cpu, const struct instruction *instruction) {
    require_avx(cpu);
    handler *direct = vector_direct_move(instruction);
    (direct ? direct : vector_handler_of(instruction))(cpu, instruction);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_PCMPESTRM ||
        instruction->mnemonic == ZYDIS_MNEMONIC_PCMPISTRM)
        memset(upper_half(cpu, 0), 0, XMM_BYTES);
}

// Most have the name of their counterpart behind a V. Zydis keeps its mnemonics in the order of the
// alphabet.
static ZydisMnemonic without_v(ZydisMnemonic mnemonic) {
    static uint16_t known[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    const char *name = ZydisMnemonicGetString(mnemonic) + 1;
    for (unsigned low = 1, high = ZYDIS_MNEMONIC_MAX_VALUE + 1; !known[mnemonic];) {
        const unsigned middle = (low + high) / 2;
        const int order = low < high ? strcmp(name, ZydisMnemonicGetString(middle)) : 0;
        if (order < 0)
            high = middle;
        else if (order > 0)
            low = middle + 1;
        else
            known[mnemonic] = low < high ? middle : mnemonic;
    }
    return known[mnemonic];
}

static ZydisMnemonic counterpart_of(struct instruction *instruction) {
    const bool has_immediate = instruction->operands[2].kind == OPERAND_IMMEDIATE;
    uint8_t form;
    if (fused_describe(instruction->mnemonic, &form)) {
        instruction->immediate = form;
        return ZYDIS_MNEMONIC_VFMADD132PS;
    }
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_VPBLENDD:
        return ZYDIS_MNEMONIC_BLENDPS;
    case ZYDIS_MNEMONIC_VPERMILPS:
        return has_immediate ? ZYDIS_MNEMONIC_PSHUFD : instruction->mnemonic;
    case ZYDIS_MNEMONIC_VPERMILPD:
        return has_immediate ? ZYDIS_MNEMONIC_SHUFPD : instruction->mnemonic;
    case ZYDIS_MNEMONIC_VINSERTPS: // From memory there is only one lane to take.
        instruction->immediate &= instruction->operands[2].kind == OPERAND_MEMORY ? 0x3f : 0xff;
        return ZYDIS_MNEMONIC_INSERTPS;
    default:
        return without_v(instruction->mnemonic);
    }
}

handler *halves_family(const struct decoded *decoded, struct instruction *instruction) {
    instruction->mnemonic = counterpart_of(instruction);
    if (!vector_find_handler(instruction))
        return NULL;
    const bool writes_vector = instruction->operands[0].kind == OPERAND_XMM &&
                               decoded->operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    return writes_vector || instruction->mnemonic == ZYDIS_MNEMONIC_VCVTPS2PH ? execute_halves
                                                                              : execute_as_sse;
}
