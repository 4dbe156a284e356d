// Emulates the little of segmentation that remains in 64-bit mode. The CPU model has no 32-bit
// compatibility mode, and no call gates.
#pragma once

#include "vmm/engines/interp/cpu.h"

#define DESCRIPTOR_PRESENT (UINT64_C(1) << 47)

// With the bit that tells code and data (16) from system descriptors.
static inline unsigned descriptor_type(uint64_t descriptor) {
    return descriptor >> 40 & 31;
}

static inline unsigned descriptor_privilege(uint64_t descriptor) {
    return descriptor >> 45 & 3;
}

// Faults unless the selector names 64-bit code that is present.
uint64_t code_descriptor(struct interp *cpu, uint16_t selector);

void set_code_and_stack(struct interp *cpu, uint16_t code, uint16_t stack);

// Sets RFLAGS as POPF and IRET do, within the present privilege.
void load_flags(struct interp *cpu, uint64_t value, unsigned size);

static inline void require_kernel(struct interp *cpu) {
    if (privilege(cpu) != 0)
        raise_exception(cpu, VECTOR_PROTECTION, 0);
}

static inline bool has_io_privilege(const struct interp *cpu) {
    return privilege(cpu) <= (cpu->flags & FLAG_IOPL) >> 12;
}

// Parts of the system family.
family segment_family, control_family;
