// Defines the value of an MMX or SSE register, and how handlers reach their vector operands.
//
// An MMX register is treated as an XMM register whose upper half reads as zero and ignores writes,
// so one handler serves both forms of an instruction.
#pragma once

#include "vmm/engines/interp/cpu.h"

enum { MMX_BYTES = 8, XMM_BYTES = 16 };

// Unlike the union, this type is passed in one host register.
typedef uint64_t vector_bits __attribute__((vector_size(XMM_BYTES)));

union vector {
    vector_bits bits;
    uint8_t u8[16];
    uint16_t u16[8];
    uint32_t u32[4];
    uint64_t u64[2];
    int8_t s8[16];
    int16_t s16[8];
    int32_t s32[4];
    int64_t s64[2];
};

// Each file lists its instructions, and ends the list with zeros.
struct vector_entry {
    ZydisMnemonic mnemonic;
    handler *execute;
};

extern const struct vector_entry vector_moves[], vector_lanes[], vector_integers[],
    vector_shuffles[], vector_floats[], vector_conversions[], vector_strings[], vector_ciphers[],
    vector_exact[];

// Defines a handler as `shape(cpu, instruction, ...)`. The shape is inlined and the other arguments
// are constants, so nothing about them is left to decide at run time.
#define VECTOR_HANDLER(name, shape, ...) \
    static void name(struct interp *cpu, const struct instruction *instruction) { \
        require_unit(cpu, instruction); \
        shape(cpu, instruction, ##__VA_ARGS__); \
    }

void vector_check_unit(struct interp *cpu, const struct instruction *instruction);

INLINE void require_unit(struct interp *cpu, const struct instruction *instruction) {
    uint64_t obstacles = (cpu->system->cr0 & (CR0_EM | CR0_TS)) | (~cpu->system->cr4 & CR4_OSFXSR);
    if (__builtin_expect(obstacles != 0, 0))
        vector_check_unit(cpu, instruction);
}

// Makes register 0 the top of the x87 stack and marks all eight as in use.
void mmx_enter(struct fpu *fpu);

INLINE uint64_t lane(const union vector *vector, unsigned size, unsigned i) {
    return size == 8   ? vector->u64[i]
           : size == 4 ? vector->u32[i]
           : size == 2 ? vector->u16[i]
                       : vector->u8[i];
}

INLINE int64_t signed_lane(const union vector *vector, unsigned size, unsigned i) {
    return sign_extend(lane(vector, size, i), size);
}

INLINE void set_lane(union vector *vector, unsigned size, unsigned i, uint64_t value) {
    if (size == 8)
        vector->u64[i] = value;
    else if (size == 4)
        vector->u32[i] = value;
    else if (size == 2)
        vector->u16[i] = value;
    else
        vector->u8[i] = value;
}

// As set_lane() for lane 0, without the stall of reading a whole vector after a narrow store.
INLINE union vector with_low_lane(union vector vector, unsigned size, uint64_t value) {
    vector_bits mask = {size_mask(size), 0};
    return (union vector){(vector.bits & ~mask) | ((vector_bits){value, 0} & mask)};
}

INLINE int64_t clamp(int64_t value, int64_t lowest, int64_t highest) {
    return value < lowest ? lowest : value > highest ? highest : value;
}

// The size of the destination register.
INLINE unsigned vector_width(const struct instruction *instruction) {
    return instruction->operands[0].kind == OPERAND_MMX ? MMX_BYTES : XMM_BYTES;
}

INLINE uint8_t *xmm_bytes(const struct interp *cpu, size_t index) {
    return (uint8_t *)cpu->xmm + index * XMM_BYTES;
}

INLINE union vector get_xmm(const struct interp *cpu, unsigned index) {
    vector_bits bits;
    memcpy(&bits, xmm_bytes(cpu, index), XMM_BYTES);
    return (union vector){bits};
}

INLINE uint64_t get_low_lane(const struct interp *cpu, unsigned index, unsigned size) {
    return load64(xmm_bytes(cpu, index)) & size_mask(size);
}

INLINE void set_xmm(struct interp *cpu, unsigned index, union vector value) {
    memcpy(xmm_bytes(cpu, index), &value.bits, XMM_BYTES);
}

enum alignment { UNALIGNED = 1, ALIGNED = XMM_BYTES };

INLINE uint64_t vector_address(struct interp *cpu, const struct instruction *instruction,
                               enum alignment alignment) {
    uint64_t address = address_of(cpu, instruction);
    if (address % alignment)
        raise_exception(cpu, VECTOR_PROTECTION, 0);
    return address;
}

vector_bits vector_load_slowly(struct interp *cpu, uint64_t address);
void vector_store_slowly(struct interp *cpu, uint64_t address, vector_bits bits);

INLINE union vector load_vector(struct interp *cpu, uint64_t address) {
    const uint8_t *bytes = tlb_lookup(cpu, address, XMM_BYTES, RIGHT_READ);
    vector_bits bits;
    if (bytes)
        memcpy(&bits, bytes, XMM_BYTES);
    else
        bits = vector_load_slowly(cpu, address);
    return (union vector){bits};
}

INLINE void store_vector(struct interp *cpu, uint64_t address, union vector value) {
    uint8_t *bytes = tlb_lookup(cpu, address, XMM_BYTES, RIGHT_WRITE);
    if (bytes)
        memcpy(bytes, &value.bits, XMM_BYTES);
    else
        vector_store_slowly(cpu, address, value.bits);
}

// Any operand of at most eight bytes but an XMM register.
uint64_t vector_get_narrow(struct interp *cpu, const struct instruction *instruction, unsigned n);
void vector_put_narrow(struct interp *cpu, const struct instruction *instruction, uint64_t value);

// Operand `n` if it is an XMM register, or else its value zero-extended.
INLINE union vector get_register(struct interp *cpu, const struct instruction *instruction,
                                 unsigned n) {
    if (__builtin_expect(instruction->operands[n].kind == OPERAND_XMM, 1))
        return get_xmm(cpu, instruction->operands[n].index);
    return (union vector){{vector_get_narrow(cpu, instruction, n), 0}};
}

INLINE union vector get_source_as(struct interp *cpu, const struct instruction *instruction,
                                  enum alignment alignment) {
    const struct operand *source = &instruction->operands[1];
    if (source->kind == OPERAND_MEMORY && source->size == XMM_BYTES)
        return load_vector(cpu, vector_address(cpu, instruction, alignment));
    return get_register(cpu, instruction, 1);
}

// The second operand. Sixteen bytes of memory must be aligned; fewer need not be.
INLINE union vector get_source(struct interp *cpu, const struct instruction *instruction) {
    return get_source_as(cpu, instruction, ALIGNED);
}

// The low `size` bytes of the second operand, which is not an MMX register.
INLINE uint64_t get_scalar_source(struct interp *cpu, const struct instruction *instruction,
                                  unsigned size) {
    const struct operand *source = &instruction->operands[1];
    if (source->kind == OPERAND_MEMORY)
        return load(cpu, address_of(cpu, instruction), size);
    if (source->kind == OPERAND_GPR)
        return cpu->gpr[source->index] & size_mask(size);
    return get_low_lane(cpu, source->index, size);
}

// The first operand, before the instruction.
INLINE union vector get_destination(struct interp *cpu, const struct instruction *instruction) {
    return get_register(cpu, instruction, 0);
}

// Writes all of an XMM register, or as much as any other first operand holds, up to eight bytes.
INLINE void put_destination(struct interp *cpu, const struct instruction *instruction,
                            union vector value) {
    if (__builtin_expect(instruction->operands[0].kind == OPERAND_XMM, 1))
        set_xmm(cpu, instruction->operands[0].index, value);
    else
        vector_put_narrow(cpu, instruction, value.bits[0]);
}

// The commonest shape: the destination becomes a function of itself and the source.
struct inputs {
    union vector first, second;
    unsigned width; // of the registers, in bytes
    unsigned size;  // of a lane, in bytes
    uint8_t immediate;
};

INLINE struct inputs get_inputs(struct interp *cpu, const struct instruction *instruction,
                                unsigned size) {
    return (struct inputs){.second = get_source(cpu, instruction),
                           .first = get_destination(cpu, instruction),
                           .width = vector_width(instruction),
                           .size = size,
                           .immediate = instruction->immediate};
}

typedef union vector combiner(const struct inputs *inputs);

INLINE void combine(struct interp *cpu, const struct instruction *instruction, combiner *function,
                    unsigned size) {
    struct inputs inputs = get_inputs(cpu, instruction, size);
    put_destination(cpu, instruction, function(&inputs));
}

// A lane of the destination and the source laid end to end.
INLINE uint64_t joined_lane(const struct inputs *inputs, unsigned i) {
    unsigned count = inputs->width / inputs->size;
    return i < count ? lane(&inputs->first, inputs->size, i)
                     : lane(&inputs->second, inputs->size, i - count);
}

// Looks for the instruction's mnemonic in the lists, and notes its place as the variant.
bool vector_find_handler(struct instruction *instruction);
handler *vector_handler_of(const struct instruction *instruction);

// The handler for a move between an XMM register and memory or a general register, or NULL.
handler *vector_direct_move(const struct instruction *instruction);
