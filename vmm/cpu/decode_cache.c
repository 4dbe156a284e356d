// A shape is the bytes before the displacement and the immediate. Its length is only guessed, and a
// shape is kept only where Zydis confirms the guess, so a wrong one costs nothing but time.
#include "vmm/cpu/decode_cache.h"

#include "vmm/base/allocate.h"
#include "vmm/base/bytes.h"
#include "vmm/memory/page.h"

#include <sys/mman.h>

enum {
    SLOT_BITS = 15,
    MOST_SHAPES = 3 << (SLOT_BITS - 2),
    LONGEST_SHAPE = 7,
    ROOM_BYTES = MOST_SHAPES * sizeof(struct decoded),
    OPCODE_MAPS = 4,
};

struct decode_cache {
    struct shape {
        uint64_t key;          // the bytes, and their count above them; 0 in a free slot
        uint32_t offset, size; // of an example, in the room
    } shapes[1 << SLOT_BITS];
    bool has_modrm[OPCODE_MAPS][256]; // as far as has been seen
    size_t count, used;
    _Alignas(struct decoded) uint8_t room[ROOM_BYTES];
};

#define CACHE_BYTES page_ceiling(sizeof(struct decode_cache))

struct decode_cache *decode_cache_create(void) {
    struct decode_cache *cache = reserve(CACHE_BYTES);
    prefer_huge_pages(cache, CACHE_BYTES);
    return cache;
}

void decode_cache_destroy(struct decode_cache *cache) {
    munmap(cache, CACHE_BYTES);
}

static bool is_prefix(uint8_t byte) {
    return byte >> 4 == 4 || byte >> 2 == 0x64 >> 2 || byte == 0xf0 || byte == 0xf2 ||
           byte == 0xf3 || (byte & 0xe7) == 0x26;
}

static size_t guess_length(const struct decode_cache *cache, const uint8_t *bytes) {
    size_t at = 0, map = ZYDIS_OPCODE_MAP_DEFAULT;
    while (at < LONGEST_SHAPE && is_prefix(bytes[at]))
        at++;
    if (bytes[at] == 0x0f) {
        map = bytes[at + 1] == 0x38   ? ZYDIS_OPCODE_MAP_0F38
              : bytes[at + 1] == 0x3a ? ZYDIS_OPCODE_MAP_0F3A
                                      : ZYDIS_OPCODE_MAP_0F;
        at += map == ZYDIS_OPCODE_MAP_0F ? 1 : 2;
    }
    if (!cache->has_modrm[map][bytes[at]])
        return at + 1;
    return bytes[at + 1] < 0xc0 && bytes[at + 1] % 8 == RSP ? at + 3 : at + 2;
}

static uint64_t key_of(const uint8_t *bytes, size_t length) {
    return (load64(bytes) & ((UINT64_C(1) << 8 * length) - 1)) | (uint64_t)length << 56;
}

static struct shape *find(struct decode_cache *cache, uint64_t key) {
    size_t slot = key * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);
    while (cache->shapes[slot].key && cache->shapes[slot].key != key)
        slot = (slot + 1) % COUNT_OF(cache->shapes);
    return &cache->shapes[slot];
}

static size_t size_of(const struct decoded *decoded) {
    return offsetof(struct decoded, operands) +
           max64(decoded->info.operand_count, CLEARED_OPERANDS) * sizeof decoded->operands[0];
}

static void remember(struct decode_cache *cache, const struct decoded *decoded,
                     const uint8_t *bytes) {
    const ZydisDecodedInstruction *info = &decoded->info;
    bool has_modrm = info->attributes & ZYDIS_ATTRIB_HAS_MODRM;
    if (info->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || info->raw.imm[1].size ||
        (info->raw.disp.size && !has_modrm) || cache->count == MOST_SHAPES)
        return;
    cache->has_modrm[info->opcode_map][info->opcode] |= has_modrm;
    size_t length = info->length - (info->raw.disp.size + info->raw.imm[0].size) / 8;
    if (length > LONGEST_SHAPE || length != guess_length(cache, bytes))
        return;
    uint64_t key = key_of(bytes, length);
    *find(cache, key) = (struct shape){key, cache->used, size_of(decoded)};
    memcpy(cache->room + cache->used, decoded, size_of(decoded));
    cache->used += size_of(decoded);
    cache->count++;
}

static uint64_t read_number(const uint8_t *bytes, unsigned bits, bool is_signed) {
    uint64_t raised = (bits == 64   ? load64(bytes)
                       : bits == 32 ? load32(bytes)
                       : bits == 16 ? bytes[0] | (uint64_t)bytes[1] << 8
                                    : bytes[0])
                      << (64 - bits);
    return is_signed ? (uint64_t)((int64_t)raised >> (64 - bits)) : raised >> (64 - bits);
}

static void read_numbers(struct decoded *decoded, const uint8_t *bytes) {
    ZydisDecodedInstructionRaw *raw = &decoded->info.raw;
    if (raw->disp.size)
        raw->disp.value = (int64_t)read_number(bytes + raw->disp.offset, raw->disp.size, true);
    if (raw->imm[0].size)
        raw->imm[0].value.u =
            read_number(bytes + raw->imm[0].offset, raw->imm[0].size, raw->imm[0].is_signed);
    for (size_t i = 0; i < decoded->info.operand_count_visible; i++) {
        ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && raw->disp.size)
            operand->mem.disp.value = raw->disp.value;
        else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && raw->imm[0].size)
            operand->imm.value.u = raw->imm[0].value.u;
    }
}

bool decode_cached(struct decode_cache *cache, struct decoded *decoded, uint64_t address,
                   const uint8_t *bytes, size_t size) {
    if (!cache || size < MAX_INSTRUCTION_BYTES)
        return decode(decoded, address, bytes, size);
    size_t length = guess_length(cache, bytes);
    const struct shape *shape = length <= LONGEST_SHAPE ? find(cache, key_of(bytes, length)) : NULL;
    if (!shape || !shape->key) {
        if (!decode(decoded, address, bytes, size))
            return false;
        remember(cache, decoded, bytes);
        return true;
    }
    memcpy(decoded, cache->room + shape->offset, shape->size);
    decoded->address = address;
    read_numbers(decoded, bytes);
    return true;
}
