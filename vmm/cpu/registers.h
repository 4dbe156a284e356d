// The registers that user code can see, for one thread. Every engine converts to and from this one
// form, so a state that was saved under one engine can be run by another.
#pragma once

#include "vmm/base/fields.h"

// The general registers, numbered as instructions encode them.
enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, GPR_COUNT };

enum {
    FLAG_CF = 1 << 0,
    FLAG_FIXED = 1 << 1,
    FLAG_PF = 1 << 2,
    FLAG_AF = 1 << 4,
    FLAG_ZF = 1 << 6,
    FLAG_SF = 1 << 7,
    FLAG_TF = 1 << 8,
    FLAG_IF = 1 << 9,
    FLAG_DF = 1 << 10,
    FLAG_OF = 1 << 11,
    FLAG_IOPL = 3 << 12,
    FLAG_NT = 1 << 14,
    FLAG_RF = 1 << 16,
    FLAG_AC = 1 << 18,
    FLAG_ID = 1 << 21,
    FLAGS_STATUS = FLAG_CF | FLAG_PF | FLAG_AF | FLAG_ZF | FLAG_SF | FLAG_OF,
};

enum {
    VECTOR_DIVIDE = 0,
    VECTOR_DEBUG = 1,
    VECTOR_BREAKPOINT = 3,
    VECTOR_INVALID_OPCODE = 6,
    VECTOR_NO_FPU = 7,
    VECTOR_DOUBLE_FAULT = 8,
    VECTOR_INVALID_TASK = 10,
    VECTOR_NOT_PRESENT = 11,
    VECTOR_STACK = 12,
    VECTOR_PROTECTION = 13,
    VECTOR_PAGE_FAULT = 14,
    VECTOR_X87 = 16,
    VECTOR_ALIGNMENT = 17,
    VECTOR_SIMD = 19,
    EXCEPTION_VECTORS = 32,
};

// Intel SDM volume 1, section 10.2.3.
enum {
    MXCSR_INVALID = 1 << 0,
    MXCSR_DENORMAL = 1 << 1,
    MXCSR_ZERO_DIVIDE = 1 << 2,
    MXCSR_OVERFLOW = 1 << 3,
    MXCSR_UNDERFLOW = 1 << 4,
    MXCSR_INEXACT = 1 << 5,
    MXCSR_FLAGS = 0x3f,
    MXCSR_DENORMALS_ARE_ZERO = 1 << 6,
    MXCSR_MASK_SHIFT = 7,
    MXCSR_MASKS = MXCSR_FLAGS << MXCSR_MASK_SHIFT,
    MXCSR_ROUNDING_SHIFT = 13,
    MXCSR_ROUNDING = 3 << MXCSR_ROUNDING_SHIFT,
    MXCSR_FLUSH_TO_ZERO = 1 << 15,
    MXCSR_DEFINED = 0xffff,
    MXCSR_AT_RESET = MXCSR_MASKS,
};

// The model has no x87 instruction or data pointer: whatever stores them stores zero.
struct fpu {
    uint16_t control, status;
    uint32_t tags; // a bit for each physical register that is not empty
    uint64_t mxcsr;
    uint8_t st[8][10]; // in stack order
    uint8_t xmm[16][16];
};

// Only the first of these is in a CPU model, and only in x86-64-v3. On some hosts KVM lets a guest
// use them all regardless, so they must be part of the state.
struct extensions {
    uint8_t ymm_high[256], opmask[64], zmm_high[512], zmm_16_to_31[1024], pkru[8];
};

struct cpu {
    uint64_t gpr[GPR_COUNT], rip, rflags, fs_base, gs_base;
    uint16_t ds, es, fs, gs;
    struct fpu fpu;
    struct extensions extensions;
};

extern const struct field cpu_fields[];

static inline bool is_canonical(uint64_t address) {
    return (uint64_t)((int64_t)(address << 16) >> 16) == address;
}

// Sets the registers as Linux does for a new program, apart from RIP and RSP.
void cpu_reset(struct cpu *cpu);

// Does what the FNINIT instruction does.
void fpu_initialise(struct fpu *fpu);

// The memory images of FXSAVE (without its unused tail), FNSTENV and FNSAVE.
enum { FXSAVE_BYTES = 416, FNSTENV_BYTES = 28, FNSAVE_BYTES = 108 };
void fpu_to_fxsave(const struct fpu *fpu, uint8_t image[FXSAVE_BYTES]);
void fpu_from_fxsave(struct fpu *fpu, const uint8_t image[FXSAVE_BYTES]);
void fpu_to_fnsave(const struct fpu *fpu, uint8_t image[FNSAVE_BYTES]);
