// What translated code runs with.
//
// Twelve guest registers live in host registers, and so does the count of instructions left. RSP
// points at the context, which leaves RAX and R11 to work with; the guest's R9, R10, R11 and R15
// stay in memory. Vector registers are loaded only when an instruction needs them.
//
// Translated code holds no guest address: it knows its offset in its page, and the context says
// where that page is mapped. So one translation serves every process and machine with that page.
#pragma once

#include "vmm/interp/cpu.h"
#include "vmm/translate/emit.h"

enum { SCRATCH = RAX, POINTER = R11, BUDGET = R15, IN_MEMORY = RSP };

static const uint8_t host_register_of[GPR_COUNT] = {
    [RAX] = R9,  [RCX] = RCX, [RDX] = RDX, [RBX] = RBX,       [RSP] = R10,       [RBP] = RBP,
    [RSI] = RSI, [RDI] = RDI, [R8] = R8,   [R9] = IN_MEMORY,  [R10] = IN_MEMORY, [R11] = IN_MEMORY,
    [R12] = R12, [R13] = R13, [R14] = R14, [R15] = IN_MEMORY,
};

enum vector_state { VECTORS_FORBIDDEN, VECTORS_IN_MEMORY, VECTORS_LOADED };

// From a page of code, as it is mapped now, to the translations that begin in it.
enum { JUMP_ENTRIES = 1024 };
struct jump_entry {
    uint64_t tag;
    const uint32_t *entries;
};

// What translated code returns: why it stopped, and where, as an offset from `page_address`.
enum leaving { LEAVE_TO_JUMP, LEAVE_FOR_INSTRUCTION, LEAVE_FOR_BLOCK, LEAVE_TO_TARGET };

struct context {
    uint8_t overflow, status; // the guest's status flags, as SETO and LAHF give them
    uint8_t vector_state;
    uint32_t guest_mxcsr, host_mxcsr;
    uint64_t page_address; // of the code that runs
    uint64_t target;       // of a jump that leaves its page
    uint64_t spare, budget, fs_base, gs_base;
    void *vectors, *host_stack;
    struct interp cpu;
    struct jump_entry jumps[2 * JUMP_ENTRIES]; // the kernel's, then the user's
};

#define CONTEXT(member) at_offset(RSP, offsetof(struct context, member))

static inline struct place guest_register(unsigned number) {
    if (host_register_of[number] != IN_MEMORY)
        return in_register(host_register_of[number]);
    return at_offset(RSP, (int32_t)(offsetof(struct context, cpu.gpr) + number * sizeof(uint64_t)));
}

// The fixed code between C and translations. `enter` returns an enum leaving, plus 4 times the
// offset.
struct gates {
    int32_t (*enter)(struct context *context, const uint8_t *code);
    const uint8_t *leave, *leave_to_target, *load_vectors;
};

void gates_emit(struct gates *gates, struct emitter *out);
