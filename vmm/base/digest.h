// A digest is a SHA-256 hash. It is used wherever a result must hold against an adversary, as in an
// audit. Everything else uses the much faster hash of bytes.h.
#pragma once

#include "vmm/base/bytes.h"

#include <nettle/sha2.h>

struct digest {
    uint8_t bytes[SHA256_DIGEST_SIZE];
};

// Plain SHA-256, as sha256sum gives it.
struct digest digest_bytes(const void *bytes, size_t size);

// A digester computes one digest of a sequence of values. The sequence starts with the name of what
// it describes, and each value has either a fixed size or its size in front. So two different
// things never feed it the same bytes.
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
