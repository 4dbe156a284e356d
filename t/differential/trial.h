// One instruction, the state before it, and the state after it on either CPU.
//
// Both CPUs see the same addresses, all below 2 GiB so that every addressing mode reaches them. The
// arena is a hole but for a page of code and three of data, of which the last is read-only.
#pragma once

#include "vmm/cpu/decode.h"
#include "vmm/memory/page.h"

enum {
    ARENA_START = 0x30000000,
    CODE_START = ARENA_START + 0x10000,
    DATA_START = ARENA_START + 0x80000,
    ARENA_END = ARENA_START + 0x100000,
    DATA_BYTES = 3 * PAGE_BYTES,
    READ_ONLY_START = DATA_START + 2 * PAGE_BYTES,
    DATA_END = DATA_START + DATA_BYTES,
    INSTRUCTION_ADDRESS = CODE_START + PAGE_BYTES / 2,
    GS_BASE = 0x12340,
};

enum { NO_EXCEPTION = -1 };

struct snapshot {
    uint64_t gpr[GPR_COUNT], rip, flags;
    struct fpu fpu;
    uint8_t ymm_high[16][16];
    int vector;
    uint64_t fault_address; // these two are zero except after a page fault
    unsigned fault_access;
    uint8_t data[DATA_BYTES];
};

struct trial {
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    struct decoded decoded;
    uint64_t fs_base;
    struct snapshot before;
};

// Brings `decoded` up to date with `bytes`. False if they are no instruction.
bool trial_decode(struct trial *trial);

// Where a memory operand is before the instruction runs.
uint64_t operand_address(const struct trial *trial, const ZydisDecodedOperand *operand);

// An integer operand before the instruction runs, zero-extended. Unmapped memory reads as zero.
uint64_t operand_value(const struct trial *trial, const ZydisDecodedOperand *operand);

// The part of the bytes that falls outside the data pages is dropped.
void trial_write(struct trial *trial, uint64_t address, const void *bytes, size_t size);

static inline bool is_mnemonic_in(ZydisMnemonic mnemonic, const ZydisMnemonic *list) {
    while (*list && *list != mnemonic)
        list++;
    return *list;
}

#define M(name) ZYDIS_MNEMONIC_##name
#define IS(decoded, ...) \
    is_mnemonic_in((decoded)->info.mnemonic, (const ZydisMnemonic[]){__VA_ARGS__, M(INVALID)})

bool is_branch(const struct decoded *decoded);
bool is_string(const struct decoded *decoded);
bool is_repeated(const struct decoded *decoded);
bool is_transcendental(const struct decoded *decoded);
