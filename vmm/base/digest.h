// SHA-256, for whatever must hold against an adversary. The hash of bytes.h is for all the rest.
#pragma once

#include "vmm/base/bytes.h"

#include <nettle/sha2.h>

struct digest {
    uint8_t bytes[SHA256_DIGEST_SIZE];
};

// Plain SHA-256, as sha256sum gives it.
struct digest digest_bytes(const void *bytes, size_t size);

// Digests a sequence of values. It starts with the name of what they describe, and each has a fixed
// or a stated size, so different things never give the same bytes.
struct digester {
    struct sha256_ctx context;
};

void digester_start(struct digester *digester, const char *subject);
void digester_add_number(struct digester *digester, uint64_t number);
void digester_add_sized(struct digester *digester, const void *bytes, size_t size);
void digester_add_digest(struct digester *digester, struct digest digest);
struct digest digester_finish(struct digester *digester);

static inline void digester_add_buffer(struct digester *digester, const struct buffer *buffer) {
    digester_add_sized(digester, buffer->bytes, buffer->size);
}
