// A common instruction is written once, as an inline function of its form: the kinds of its first
// two operands, and its size. SPECIALISE then makes a handler for each frequent form, in which the
// compiler has removed those choices, and one for all the rest.
#pragma once

#include "vmm/engines/interp/cpu.h"

struct form {
    unsigned destination, source, size;
};

INLINE uint64_t get_source(struct interp *cpu, const struct instruction *instruction,
                           struct form form) {
    return get_as(cpu, instruction, 1, form.source, form.size, RIGHT_READ);
}

// `right` is RIGHT_WRITE if it is then written.
INLINE uint64_t get_destination(struct interp *cpu, const struct instruction *instruction,
                                struct form form, unsigned right) {
    return get_as(cpu, instruction, 0, form.destination, form.size, right);
}

INLINE void put_destination(struct interp *cpu, const struct instruction *instruction,
                            struct form form, uint64_t value) {
    put_as(cpu, instruction, 0, form.destination, form.size, value);
}

// A missing source counts as an immediate, which is never looked at.
INLINE struct form form_of(const struct instruction *instruction) {
    unsigned source = instruction->operands[1].kind;
    return (struct form){instruction->operands[0].kind,
                         source == OPERAND_NONE ? OPERAND_IMMEDIATE : source, instruction->size};
}

// clang-format off
#define EACH_FORM_OF_SIZE(DO, name, size) \
    DO(name, GPR, GPR, size) DO(name, GPR, IMMEDIATE, size) DO(name, GPR, MEMORY, size) \
    DO(name, MEMORY, GPR, size) DO(name, MEMORY, IMMEDIATE, size)
#define EACH_FORM(DO, name) \
    EACH_FORM_OF_SIZE(DO, name, 1) EACH_FORM_OF_SIZE(DO, name, 4) EACH_FORM_OF_SIZE(DO, name, 8)

#define DEFINE_FORM(name, to, from, bytes) \
    static void name##_##to##_##from##_##bytes(struct interp *cpu, const struct instruction *instruction) { \
        name(cpu, instruction, (struct form){OPERAND_##to, OPERAND_##from, bytes}); \
    }
#define LIST_FORM(name, to, from, bytes) \
    {{OPERAND_##to, OPERAND_##from, bytes}, name##_##to##_##from##_##bytes},

// Defines the list `name`_forms, for pick_form().
#define SPECIALISE(name) \
    EACH_FORM(DEFINE_FORM, name) \
    static void name##_any(struct interp *cpu, const struct instruction *instruction) { \
        name(cpu, instruction, form_of(instruction)); \
    } \
    static const struct specialised name##_forms[] = {EACH_FORM(LIST_FORM, name){{0}, name##_any}}
// clang-format on

struct specialised {
    struct form form;
    handler *execute;
};

static inline handler *pick_form(const struct specialised *forms,
                                 const struct instruction *instruction) {
    struct form wanted = form_of(instruction);
    while (forms->form.size && memcmp(&forms->form, &wanted, sizeof wanted) != 0)
        forms++;
    return forms->execute;
}

// The status flags of `a` + `b` and `a` - `b`, with or without a carry in, from the result.
INLINE uint64_t sum_flags(uint64_t a, uint64_t b, uint64_t result, unsigned size) {
    uint64_t carries = (a & b) | ((a | b) & ~result), overflows = (a ^ result) & (b ^ result);
    return result_flags(result, size) | ((a ^ b ^ result) & FLAG_AF) |
           (carries >> (8 * size - 1) & 1) * FLAG_CF | (overflows >> (8 * size - 1) & 1) * FLAG_OF;
}

INLINE uint64_t difference_flags(uint64_t a, uint64_t b, uint64_t result, unsigned size) {
    uint64_t borrows = (~a & b) | ((~a | b) & result), overflows = (a ^ b) & (a ^ result);
    return result_flags(result, size) | ((a ^ b ^ result) & FLAG_AF) |
           (borrows >> (8 * size - 1) & 1) * FLAG_CF | (overflows >> (8 * size - 1) & 1) * FLAG_OF;
}

INLINE uint64_t comparison_flags(uint64_t a, uint64_t b, unsigned size) {
    return difference_flags(a, b, (a - b) & size_mask(size), size);
}

INLINE void push(struct interp *cpu, unsigned size, uint64_t value) {
    store(cpu, cpu->gpr[RSP] - size, size, value);
    cpu->gpr[RSP] -= size;
}
