// A block is a run of consecutive instructions that have been decoded, so that they need not be
// decoded again each time they execute. Blocks are kept with the physical page that they came from.
// They hold no addresses, so they serve every virtual mapping of that page.
//
// The guest cannot detect this cache. A write to a byte that has been decoded drops all the blocks
// of its page, and ends the block in progress.
#pragma once

#include "vmm/cpu/decode_cache.h"
#include "vmm/engines/interp/instruction.h"
#include "vmm/memory/page.h"

struct block {
    size_t count;
    struct instruction instructions[];
};

enum {
    MAX_BLOCK_INSTRUCTIONS = 64,
    MAX_BLOCK_BYTES = sizeof(struct block) + MAX_BLOCK_INSTRUCTIONS * sizeof(struct instruction),
};

static inline size_t block_bytes(const struct block *block) {
    return sizeof *block + block->count * sizeof(struct instruction);
}

// Decodes from an offset in a page, and returns where the block ends. It is empty if the page holds
// no whole instruction there.
size_t block_decode(struct block *block, struct decode_cache *shapes, const uint8_t *page,
                    size_t offset, bool is_program);

struct code_page {
    // For each offset in the page, where its block is in the arena, or 0.
    uint32_t block_at[PAGE_BYTES];
    uint8_t is_decoded[PAGE_BYTES / 8];

    // The block for an instruction that crosses into the next page. It is valid only while that
    // page begins with the same bytes.
    uint32_t crossing_block, crossing_offset;
    _Alignas(8) uint8_t crossing_bytes[MAX_INSTRUCTION_BYTES];
};

// Blocks are allocated from one arena. None is freed until the arena is full, and then all are.
struct code_cache {
    uint8_t *arena;
    size_t used;
};

void code_cache_start(struct code_cache *cache);
void code_cache_free(struct code_cache *cache);

// Whether a block was decoded from any of these bytes.
bool code_page_overlaps(const struct code_page *code, size_t offset, size_t size);

// The block at RIP, decoded if need be. Faults if its first instruction cannot be fetched.
const struct block *block_fetch(struct interp *cpu);
