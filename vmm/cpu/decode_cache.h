// decode(), several times faster. A program's instructions come in a few thousand shapes, which
// differ only in a displacement and an immediate, so Zydis need see each shape just once.
#pragma once

#include "vmm/cpu/decode.h"

struct decode_cache;

struct decode_cache *decode_cache_create(void);
void decode_cache_destroy(struct decode_cache *cache);

// Operands that the instruction does not have are zeros only among the first few. `cache` may be
// NULL.
enum { CLEARED_OPERANDS = 3 };
bool decode_cached(struct decode_cache *cache, struct decoded *decoded, uint64_t address,
                   const uint8_t *bytes, size_t size);
