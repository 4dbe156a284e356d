// The cache of shapes must give what Zydis does, for any bytes.
#include "vmm/cpu/decode_cache.h"
#include "t/unit/unit.h"
#include "vmm/base/bytes.h"
#include "vmm/base/random.h"

enum { ROUNDS = 40000, VARIANTS = 4 };

static void expect_same(struct decode_cache *cache, const uint8_t *bytes, size_t size) {
    struct decoded plain, cached;
    bool is_valid = decode(&plain, 7, bytes, size);
    assert_int_equal(decode_cached(cache, &cached, 7, bytes, size), is_valid);
    if (is_valid)
        assert_memory_equal(&plain, &cached,
                            offsetof(struct decoded, operands) +
                                max64(plain.info.operand_count, CLEARED_OPERANDS) *
                                    sizeof plain.operands[0]);
}

// There are more shapes among these than the cache holds.
static void random_bytes_decode_alike(void **unused) {
    (void)unused;
    static const uint8_t leads[] = {0x0f, 0x0f, 0x66, 0x67, 0x41, 0x48, 0xf3, 0x64, 0x38, 0x3a};
    struct decode_cache *cache = decode_cache_create();
    uint64_t stream = 1;
    for (unsigned round = 0; round < ROUNDS; round++) {
        uint8_t bytes[MAX_INSTRUCTION_BYTES];
        random_fill(&stream, bytes, sizeof bytes);
        size_t lead = random_below(&stream, 4);
        for (size_t at = 0; at < lead; at++)
            bytes[at] = leads[random_below(&stream, sizeof leads)];
        for (size_t kept = lead + VARIANTS; kept > lead; kept--) {
            expect_same(cache, bytes, sizeof bytes);
            random_fill(&stream, bytes + kept - 1, sizeof bytes - kept + 1);
        }
        expect_same(cache, bytes, 1 + random_below(&stream, sizeof bytes));
    }
    decode_cache_destroy(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_bytes_decode_alike)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
