#include "vmm/engines/interp/blocks.h"

#include "vmm/base/allocate.h"
#include "vmm/engines/interp/cpu.h"

#include <sys/mman.h>

enum { ARENA_BYTES = 256 << 20, ARENA_START = 64 };
#define ROOM_FOR_A_BLOCK (sizeof(struct code_page) + MAX_BLOCK_BYTES)

void code_cache_start(struct code_cache *cache) {
    *cache = (struct code_cache){reserve(ARENA_BYTES), ARENA_START};
    madvise(cache->arena + (2 << 20), ARENA_BYTES - (2 << 20), MADV_HUGEPAGE);
}

void code_cache_free(struct code_cache *cache) {
    munmap(cache->arena, ARENA_BYTES);
}

static void drop_code(struct page_frame *frame) {
    frame->code = NULL;
}

static void make_room(struct mmu *mmu) {
    if (mmu->code.used + ROOM_FOR_A_BLOCK <= ARENA_BYTES)
        return;
    frames_visit(&mmu->frames, drop_code);
    mmu->code.used = ARENA_START;
}

bool code_page_overlaps(const struct code_page *code, size_t offset, size_t size) {
    for (size_t at = offset; at < offset + size; at++)
        if (code->is_decoded[at / 8] >> at % 8 & 1)
            return true;
    return false;
}

static struct block *block_at(const struct code_cache *cache, size_t offset) {
    return (struct block *)(cache->arena + offset);
}

static uint32_t keep_block(struct code_cache *cache) {
    size_t offset = cache->used;
    cache->used += block_bytes(block_at(cache, offset));
    return offset;
}

// Appends to a block, and returns whether it may go on.
static bool append(struct block *block, const struct decoded *decoded, bool is_program) {
    return !instruction_prepare(&block->instructions[block->count++], decoded, is_program) &&
           block->count < MAX_BLOCK_INSTRUCTIONS;
}

size_t block_decode(struct block *block, struct decode_cache *shapes, const uint8_t *page,
                    size_t offset, bool is_program) {
    struct decoded decoded;
    block->count = 0;
    for (bool goes_on = true;
         goes_on && offset < PAGE_BYTES &&
         decode_cached(shapes, &decoded, 0, page + offset, PAGE_BYTES - offset);
         offset += decoded.info.length)
        goes_on = append(block, &decoded, is_program);
    return offset;
}

static bool is_known_to_cross(const struct page_frame *frame, size_t offset) {
    const struct code_page *code = frame->code;
    return code->crossing_block && code->crossing_offset == offset &&
           memcmp(code->crossing_bytes, frame->bytes + offset, PAGE_BYTES - offset) == 0;
}

// The next page is fetched only if the instruction needs it, as that may fault or set a bit.
static const struct block *fetch_crossing(struct interp *cpu, struct page_frame *frame,
                                          size_t offset) {
    struct code_page *code = frame->code;
    struct code_cache *cache = &cpu->mmu.code;
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    size_t here = min64(PAGE_BYTES - offset, sizeof bytes);
    bool is_known = is_known_to_cross(frame, offset);
    if (!is_known && (here == sizeof bytes || !decode_needs_more(frame->bytes + offset, here)))
        raise_exception(cpu, VECTOR_INVALID_OPCODE, 0);
    memcpy(bytes, frame->bytes + offset, here);
    memcpy(bytes + here, mmu_fetch(cpu, cpu->gpr[RIP] + here)->bytes, sizeof bytes - here);
    if (!is_known || memcmp(code->crossing_bytes, bytes, sizeof bytes) != 0) {
        struct decoded decoded;
        if (!decode(&decoded, 0, bytes, sizeof bytes))
            raise_exception(cpu, VECTOR_INVALID_OPCODE, 0);
        block_at(cache, cache->used)->count = 0;
        append(block_at(cache, cache->used), &decoded, !cpu->engine.board);
        code->crossing_block = keep_block(cache);
        code->crossing_offset = offset;
        memcpy(code->crossing_bytes, bytes, sizeof bytes);
    }
    return block_at(cache, code->crossing_block);
}

static void attach_code(struct interp *cpu, struct page_frame *frame) {
    struct code_cache *cache = &cpu->mmu.code;
    frame->code = memset(cache->arena + cache->used, 0, sizeof *frame->code);
    cache->used += sizeof *frame->code;
    mmu_protect(&cpu->mmu, frame);
}

const struct block *block_fetch(struct interp *cpu) {
    struct page_frame *frame = mmu_fetch(cpu, cpu->gpr[RIP]);
    struct code_cache *cache = &cpu->mmu.code;
    size_t start = cpu->gpr[RIP] % PAGE_BYTES, end = start;
    if (frame->code && frame->code->block_at[start])
        return block_at(cache, frame->code->block_at[start]);
    make_room(&cpu->mmu);
    if (!frame->code)
        attach_code(cpu, frame);

    struct code_page *code = frame->code;
    struct block *block = block_at(cache, cache->used);
    if (!is_known_to_cross(frame, start))
        end = block_decode(block, NULL, frame->bytes, start, !cpu->engine.board);
    if (end == start)
        return fetch_crossing(cpu, frame, start);
    for (size_t at = start; at < end; at++)
        code->is_decoded[at / 8] |= 1 << at % 8;
    code->block_at[start] = keep_block(cache);
    return block;
}
