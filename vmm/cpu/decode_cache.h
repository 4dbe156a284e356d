// A cache that makes decode() several times faster. The shape of an instruction is its bytes
// without the displacement and the immediate. A program's instructions come in only a few thousand
// shapes, so Zydis decodes each shape once, and the two numbers are filled in for each use.
#pragma once

#include "vmm/cpu/decode.h"

struct decode_cache;

struct decode_cache *decode_cache_create(void);
void decode_cache_destroy(struct decode_cache *cache);

// Works like decode(), except that of the operands that the instruction lacks, only those among the
// first CLEARED_OPERANDS are zeroed. `cache` may be NULL.
enum { CLEARED_OPERANDS = 3 };
bool decode_cached(struct decode_cache *cache, struct decoded *decoded, uint64_t address,
                   const uint8_t *bytes, size_t size);
