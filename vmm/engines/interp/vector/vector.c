// Chooses the handler of an MMX, SSE or AVX instruction, and keeps the MMX registers.
//
// MMX register n is the significand of physical x87 register n, whatever the top of the stack is.
#include "vmm/engines/interp/vector/wide.h"

#include "vmm/base/allocate.h"
#include "vmm/engines/interp/x87/x87.h"

// An instruction's variant is the place of its entry: the table times TABLE_ROWS, plus the row.
enum { TABLE_ROWS = 256 };

static const struct vector_entry *const tables[] = {
    vector_moves,       vector_lanes,   vector_integers, vector_shuffles, vector_floats,
    vector_conversions, vector_strings, vector_ciphers,  vector_exact,
};

handler *vector_handler_of(const struct instruction *instruction) {
    return tables[instruction->variant / TABLE_ROWS][instruction->variant % TABLE_ROWS].execute;
}

static uint8_t *physical_register(struct fpu *fpu, unsigned index) {
    return fpu->st[(index - top_of(fpu->status)) % 8];
}

void mmx_enter(struct fpu *fpu) {
    fpu->tags = 0xff;
    if (top_of(fpu->status))
        x87_turn(fpu, -top_of(fpu->status));
}

uint64_t vector_get_narrow(struct interp *cpu, const struct instruction *instruction, unsigned n) {
    const struct operand *operand = &instruction->operands[n];
    if (operand->kind == OPERAND_MMX)
        return load64(physical_register(&cpu->registers->fpu, operand->index));
    return get_as(cpu, instruction, n, operand->kind, operand->size, RIGHT_READ);
}

void vector_put_narrow(struct interp *cpu, const struct instruction *instruction, uint64_t value) {
    const struct operand *operand = &instruction->operands[0];
    if (operand->kind != OPERAND_MMX) {
        put_as(cpu, instruction, 0, operand->kind, operand->size, value);
        return;
    }
    uint8_t *bytes = physical_register(&cpu->registers->fpu, operand->index);
    memcpy(bytes, &value, MMX_BYTES);
    bytes[8] = bytes[9] = 0xff; // the sign and exponent, so that x87 code sees no number
}

vector_bits vector_load_slowly(struct interp *cpu, uint64_t address) {
    vector_bits bits;
    load_bytes(cpu, address, &bits, XMM_BYTES);
    return bits;
}

void vector_store_slowly(struct interp *cpu, uint64_t address, vector_bits bits) {
    store_bytes(cpu, address, &bits, XMM_BYTES);
}

static bool uses_mmx(const struct instruction *instruction) {
    return has_operand(instruction, OPERAND_MMX) || instruction->mnemonic == ZYDIS_MNEMONIC_EMMS;
}

static bool uses_sse(const struct instruction *instruction) {
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_CVTPS2PI:
    case ZYDIS_MNEMONIC_CVTPD2PI:
    case ZYDIS_MNEMONIC_CVTTPS2PI:
    case ZYDIS_MNEMONIC_CVTTPD2PI:
        return true;
    default:
        return has_operand(instruction, OPERAND_XMM) || !uses_mmx(instruction);
    }
}

// MMX is older than CR4.OSFXSR, and runs without it. AVX has had its own check.
void vector_check_unit(struct interp *cpu, const struct instruction *instruction) {
    if (cpu->postponed)
        return;
    if (cpu->system->cr0 & CR0_EM || (uses_sse(instruction) && !(cpu->system->cr4 & CR4_OSFXSR)))
        raise_exception(cpu, VECTOR_INVALID_OPCODE, 0);
    require_x87(cpu);
}

// What any instruction with an MMX operand does around its own work.
static void execute_mmx(struct interp *cpu, const struct instruction *instruction) {
    struct fpu *fpu = &cpu->registers->fpu;
    require_unit(cpu, instruction);
    if (fpu->status & ~fpu->control & X87_EXCEPTIONS)
        raise_exception(cpu, VECTOR_X87, 0);
    vector_handler_of(instruction)(cpu, instruction);
    mmx_enter(fpu);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_EMMS)
        fpu->tags = 0;
}

// The mnemonic is not enough: MOVSD and CMPSD are also string instructions.
static bool is_vector_extension(ZydisISAExt extension) {
    return extension == ZYDIS_ISA_EXT_MMX || extension == ZYDIS_ISA_EXT_SSE ||
           extension == ZYDIS_ISA_EXT_SSE2 || extension == ZYDIS_ISA_EXT_SSE3 ||
           extension == ZYDIS_ISA_EXT_SSSE3 || extension == ZYDIS_ISA_EXT_SSE4;
}

static bool is_cipher(ZydisISAExt extension) {
    return extension == ZYDIS_ISA_EXT_AES || extension == ZYDIS_ISA_EXT_PCLMULQDQ ||
           extension == ZYDIS_ISA_EXT_SHA;
}

static void execute_cipher(struct interp *cpu, const struct instruction *instruction) {
    require_v3(cpu);
    vector_handler_of(instruction)(cpu, instruction);
}

bool vector_find_handler(struct instruction *instruction) {
    if (instruction->mnemonic == ZYDIS_MNEMONIC_MASKMOVQ ||
        instruction->mnemonic == ZYDIS_MNEMONIC_MASKMOVDQU)
        instruction->base = RDI; // their destination is not a visible operand
    for (unsigned table = 0; table < COUNT_OF(tables); table++)
        for (unsigned row = 0; tables[table][row].execute; row++)
            if (tables[table][row].mnemonic == instruction->mnemonic) {
                instruction->variant = table * TABLE_ROWS + row;
                return true;
            }
    return false;
}

static bool is_comparison(ZydisMnemonic mnemonic) {
    return mnemonic == ZYDIS_MNEMONIC_CMPPS || mnemonic == ZYDIS_MNEMONIC_CMPPD ||
           mnemonic == ZYDIS_MNEMONIC_CMPSS || mnemonic == ZYDIS_MNEMONIC_CMPSD;
}

handler *vector_family(const struct decoded *decoded, struct instruction *instruction) {
    const ZydisDecodedInstruction *info = &decoded->info;
    if (info->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX) {
        instruction->size = info->raw.vex.W ? 8 : 4;
        handler *own = wide_family(decoded, instruction);
        return own ? own : halves_family(decoded, instruction);
    }
    if (!(is_vector_extension(info->meta.isa_ext) || is_cipher(info->meta.isa_ext)) ||
        !vector_find_handler(instruction))
        return NULL;
    instruction->size = info->raw.rex.W ? 8 : 4;
    if (is_comparison(info->mnemonic))
        instruction->immediate &= 7; // The other predicates belong to AVX.
    if (is_cipher(info->meta.isa_ext))
        return execute_cipher;
    if (uses_mmx(instruction))
        return execute_mmx;
    handler *direct = vector_direct_move(instruction);
    return direct ? direct : vector_handler_of(instruction);
}
