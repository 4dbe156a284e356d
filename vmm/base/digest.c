#include "vmm/base/digest.h"

#include <nettle/version.h>
#include <string.h>

struct digest digest_bytes(const void *bytes, size_t size) {
    struct digester digester;
    sha256_init(&digester.context);
    sha256_update(&digester.context, size, bytes);
    return digester_finish(&digester);
}

void digester_start(struct digester *digester, const char *subject) {
    sha256_init(&digester->context);
    digester_add_sized(digester, subject, strlen(subject));
}

void digester_add_number(struct digester *digester, uint64_t number) {
    sha256_update(&digester->context, sizeof number, (const uint8_t *)&number);
}

void digester_add_sized(struct digester *digester, const void *bytes, size_t size) {
    digester_add_number(digester, size);
    if (size)
        sha256_update(&digester->context, size, bytes);
}

void digester_add_digest(struct digester *digester, struct digest digest) {
    sha256_update(&digester->context, sizeof digest.bytes, digest.bytes);
}

struct digest digester_finish(struct digester *digester) {
    struct digest digest;
#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(&digester->context, digest.bytes);
#else
    sha256_digest(&digester->context, sizeof digest.bytes, digest.bytes);
#endif
    return digest;
}
