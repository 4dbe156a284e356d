// The x87's register stack and status word, as its handlers see them.
//
// A numeric exception is not a fault of the instruction that causes it. If it is masked, there is a
// default result. If not, it stays pending in the status word until the next waiting instruction.
#pragma once

#include "vmm/engines/interp/cpu.h"
#include "vmm/engines/interp/x87/real.h"

// A handler finds the memory operand or the ST(i) of its encoding in `operands[0]`.
struct x87_form { // NOLINT(clang-analyzer-optin.performance.Padding): in the order of a table row
    ZydisMnemonic mnemonic;
    handler *execute;
    uint16_t variant;
};

// Each ends with an empty form.
extern const struct x87_form x87_transfer_forms[], x87_arithmetic_forms[], x87_compare_forms[],
    x87_function_forms[], x87_control_forms[];

// The bits of `variant` that all sub-families share. The low byte is each one's own.
enum { VARIANT_OWN = 0xff, POPS = 1 << 8, INTEGER = 1 << 9, TO_ST_I = 1 << 10 };

enum {
    TOP_SHIFT = 11,
    STACK_UNDERFLOW = X87_INVALID | X87_STACK_FAULT,
    STACK_OVERFLOW = X87_INVALID | X87_STACK_FAULT | X87_C1,
    OPERAND_EXCEPTIONS = X87_INVALID | X87_DENORMAL | X87_ZERO_DIVIDE, // found before computing
};

#define UNDERFLOW_OUTCOME ((struct outcome){REAL_INDEFINITE, STACK_UNDERFLOW})
#define OVERFLOW_OUTCOME ((struct outcome){REAL_INDEFINITE, STACK_OVERFLOW})

INLINE void raise_if_pending(struct interp *cpu) {
    if (cpu->registers->fpu.status & X87_PENDING)
        raise_exception(cpu, VECTOR_X87, 0);
}

// How every waiting instruction begins: that is, all but those named FN... and FX...
INLINE struct fpu *wait_for_fpu(struct interp *cpu) {
    require_x87(cpu);
    raise_if_pending(cpu);
    return &cpu->registers->fpu;
}

// The control word to hand to an operation.
INLINE uint16_t control_of(const struct fpu *fpu) {
    bool is_inexact = fpu->status & fpu->control & X87_INEXACT;
    return (fpu->control & ~CONTROL_ALREADY_INEXACT) | (is_inexact ? CONTROL_ALREADY_INEXACT : 0);
}

INLINE unsigned top_of(uint16_t status) {
    return status >> TOP_SHIFT & 7;
}

INLINE unsigned tag_bit(const struct fpu *fpu, unsigned i) {
    return 1u << (top_of(fpu->status) + i) % 8;
}

INLINE bool is_empty(const struct fpu *fpu, unsigned i) {
    return !(fpu->tags & tag_bit(fpu, i));
}

INLINE struct real get_st(const struct fpu *fpu, unsigned i) {
    return real_from_bytes(fpu->st[i]);
}

INLINE void set_st(struct fpu *fpu, unsigned i, struct real value) {
    real_to_bytes(value, fpu->st[i]);
    fpu->tags |= tag_bit(fpu, i);
}

// ST(i), or the stack fault of reading it.
INLINE struct outcome read_st(const struct fpu *fpu, unsigned i) {
    return is_empty(fpu, i) ? UNDERFLOW_OUTCOME : (struct outcome){get_st(fpu, i), 0};
}

INLINE void set_condition(struct fpu *fpu, uint16_t which, uint16_t values) {
    fpu->status = (fpu->status & ~which) | (values & which);
}

// Records an operation's exceptions and its C1. Returns false if an unmasked exception cancels the
// rest of the instruction, which then has computed nothing to report.
INLINE bool x87_report(struct fpu *fpu, uint16_t status) {
    bool is_cancelled = status & ~fpu->control & OPERAND_EXCEPTIONS;
    if (is_cancelled && !(status & X87_STACK_FAULT))
        status &= OPERAND_EXCEPTIONS;
    if (status & ~fpu->control & X87_EXCEPTIONS)
        status |= X87_PENDING;
    fpu->status = (fpu->status & ~X87_C1) | (status & ~(X87_C0 | X87_C2 | X87_C3));
    return !is_cancelled;
}

// Makes ST(steps mod 8) the top. No physical register changes, not even an empty one.
void x87_turn(struct fpu *fpu, unsigned steps);
void x87_push(struct fpu *fpu, struct real value);
void x87_pop(struct fpu *fpu);

// Reports the outcome and, unless that cancels it, writes ST(i) and pops if `variant` says so.
void x87_deliver(struct fpu *fpu, unsigned i, struct outcome outcome, uint16_t variant);

// The operand, exactly: a signalling NaN stays one. The status is STACK_UNDERFLOW, or X87_DENORMAL
// for a number that was denormal in a narrower format, or zero.
struct outcome x87_source(struct interp *cpu, const struct instruction *instruction);
