// The rounds of AES (FIPS 197) and of SHA-1 and SHA-256 (FIPS 180-4), and multiplication without
// carries. Intel SDM volume 2 says how each instruction divides a round among its lanes.
#include "vmm/engines/interp/vector/vector.h"

enum direction { ENCRYPT, DECRYPT };

static uint8_t substitutes[2][256];

// Multiplies by x in the field of AES.
static uint8_t doubled(uint8_t value) {
    return value << 1 ^ (value & 0x80 ? 0x1b : 0);
}

// A byte's substitute is an affine function of its inverse. The powers of 3 give all inverses.
__attribute__((constructor)) static void make_substitutes(void) {
    uint8_t powers[256] = {1};
    for (size_t i = 1; i < sizeof powers; i++)
        powers[i] = powers[i - 1] ^ doubled(powers[i - 1]);
    for (size_t i = 0; i < sizeof powers; i++) {
        const unsigned value = i ? powers[i] : 0, inverse = i ? powers[255 - i] : 0;
        const unsigned sum = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
        const uint8_t substitute = sum ^ sum >> 8 ^ 0x63;
        substitutes[ENCRYPT][value] = substitute;
        substitutes[DECRYPT][substitute] = value;
    }
}

static union vector substitute_and_shift(union vector state, enum direction direction) {
    union vector result;
    for (unsigned i = 0; i < XMM_BYTES; i++)
        result.u8[i] = substitutes[direction][state.u8[i * (direction == ENCRYPT ? 5 : 13) % 16]];
    return result;
}

// The inverse is the same mixing, after a multiplication of each column by 4x^2 + 5.
static union vector mix_columns(union vector state, enum direction direction) {
    union vector result = state;
    for (unsigned i = 0; direction == DECRYPT && i < XMM_BYTES; i++)
        result.u8[i] ^= doubled(doubled(state.u8[i] ^ state.u8[i ^ 2]));
    state = result;
    for (unsigned i = 0; i < XMM_BYTES; i++) {
        const uint8_t next = state.u8[(i & 12) | ((i + 1) & 3)];
        result.u8[i] =
            doubled(state.u8[i] ^ next) ^ state.u8[i ^ 1] ^ state.u8[i ^ 2] ^ state.u8[i ^ 3];
    }
    return result;
}

INLINE union vector with_key(union vector state, const struct inputs *inputs) {
    return (union vector){state.bits ^ inputs->second.bits};
}

static union vector encrypt_round(const struct inputs *inputs) {
    return with_key(mix_columns(substitute_and_shift(inputs->first, ENCRYPT), ENCRYPT), inputs);
}

static union vector decrypt_round(const struct inputs *inputs) {
    return with_key(mix_columns(substitute_and_shift(inputs->first, DECRYPT), DECRYPT), inputs);
}

static union vector encrypt_last(const struct inputs *inputs) {
    return with_key(substitute_and_shift(inputs->first, ENCRYPT), inputs);
}

static union vector decrypt_last(const struct inputs *inputs) {
    return with_key(substitute_and_shift(inputs->first, DECRYPT), inputs);
}

static union vector unmix_key(const struct inputs *inputs) {
    return mix_columns(inputs->second, DECRYPT);
}

INLINE uint32_t rotated_right(uint32_t value, unsigned count) {
    return value >> count | value << (32 - count);
}

static union vector expand_key(const struct inputs *inputs) {
    union vector words;
    for (unsigned i = 0; i < XMM_BYTES; i++)
        words.u8[i] = substitutes[ENCRYPT][inputs->second.u8[i]];
    return (union vector){.u32 = {words.u32[1], rotated_right(words.u32[1], 8) ^ inputs->immediate,
                                  words.u32[3],
                                  rotated_right(words.u32[3], 8) ^ inputs->immediate}};
}

static union vector multiply_without_carries(const struct inputs *inputs) {
    const unsigned __int128 a = inputs->first.u64[inputs->immediate & 1];
    unsigned __int128 product = 0;
    for (uint64_t left = inputs->second.u64[inputs->immediate >> 4 & 1]; left; left &= left - 1)
        product ^= a << __builtin_ctzll(left);
    return (union vector){{product, product >> 64}};
}

INLINE uint32_t choice(uint32_t x, uint32_t y, uint32_t z) {
    return (x & y) ^ (~x & z);
}

INLINE uint32_t majority(uint32_t x, uint32_t y, uint32_t z) {
    return (x & y) ^ (x & z) ^ (y & z);
}

// SHA-1 keeps its first word in the highest lane. The first word of the message includes E.
static union vector sha1_four_rounds(const struct inputs *inputs) {
    static const uint32_t constants[] = {0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6};
    const unsigned stage = inputs->immediate & 3;
    union vector state = inputs->first;
    uint32_t e = 0;
    for (unsigned i = 4; i-- > 0;) {
        const uint32_t a = state.u32[3], b = state.u32[2], c = state.u32[1], d = state.u32[0];
        const uint32_t mixed = stage % 2 ? b ^ c ^ d : stage ? majority(b, c, d) : choice(b, c, d);
        const uint32_t sum =
            mixed + rotated_right(a, 27) + inputs->second.u32[i] + e + constants[stage];
        state = (union vector){.u32 = {c, rotated_right(b, 2), a, sum}};
        e = d;
    }
    return state;
}

static union vector sha1_next_e(const struct inputs *inputs) {
    union vector result = inputs->second;
    result.u32[3] += rotated_right(inputs->first.u32[3], 2);
    return result;
}

static union vector sha1_begin_schedule(const struct inputs *inputs) {
    const vector_bits later = {inputs->second.u64[1], inputs->first.u64[0]};
    return (union vector){inputs->first.bits ^ later};
}

static union vector sha1_end_schedule(const struct inputs *inputs) {
    union vector result;
    for (unsigned i = 4; i-- > 0;)
        result.u32[i] = rotated_right(
            inputs->first.u32[i] ^ (i ? inputs->second.u32[i - 1] : result.u32[3]), 31);
    return result;
}

INLINE uint32_t three_rotations(uint32_t x, unsigned first, unsigned second, unsigned third) {
    return rotated_right(x, first) ^ rotated_right(x, second) ^ rotated_right(x, third);
}

// The source holds A, B, E and F, and the destination the rest, which are their earlier values.
INLINE void sha256_two_rounds(struct interp *cpu, const struct instruction *instruction) {
    const struct inputs inputs = get_inputs(cpu, instruction, 4);
    const uint32_t *old = inputs.first.u32, *new = inputs.second.u32;
    uint32_t a[6] = {old[2], old[3], new[2], new[3]}, e[6] = {old[0], old[1], new[0], new[1]};
    for (unsigned i = 0; i < 2; i++) {
        const uint32_t sum = e[i] + three_rotations(e[i + 3], 6, 11, 25) +
                             choice(e[i + 3], e[i + 2], e[i + 1]) + get_xmm(cpu, 0).u32[i];
        e[i + 4] = sum + a[i];
        a[i + 4] =
            sum + three_rotations(a[i + 3], 2, 13, 22) + majority(a[i + 3], a[i + 2], a[i + 1]);
    }
    put_destination(cpu, instruction, (union vector){.u32 = {e[4], e[5], a[4], a[5]}});
}

static union vector sha256_begin_schedule(const struct inputs *inputs) {
    union vector result = inputs->first;
    for (unsigned i = 0; i < 4; i++) {
        const uint32_t word = joined_lane(inputs, i + 1);
        result.u32[i] += rotated_right(word, 7) ^ rotated_right(word, 18) ^ word >> 3;
    }
    return result;
}

static union vector sha256_end_schedule(const struct inputs *inputs) {
    union vector result = inputs->first;
    for (unsigned i = 0; i < 4; i++) {
        const uint32_t word = i < 2 ? inputs->second.u32[i + 2] : result.u32[i - 2];
        result.u32[i] += rotated_right(word, 17) ^ rotated_right(word, 19) ^ word >> 10;
    }
    return result;
}

VECTOR_HANDLER(aesenc, combine, encrypt_round, 1)
VECTOR_HANDLER(aesdec, combine, decrypt_round, 1)
VECTOR_HANDLER(aesenclast, combine, encrypt_last, 1)
VECTOR_HANDLER(aesdeclast, combine, decrypt_last, 1)
VECTOR_HANDLER(aesimc, combine, unmix_key, 1)
VECTOR_HANDLER(aeskeygenassist, combine, expand_key, 4)
VECTOR_HANDLER(pclmulqdq, combine, multiply_without_carries, 8)
VECTOR_HANDLER(sha1rnds4, combine, sha1_four_rounds, 4)
VECTOR_HANDLER(sha1nexte, combine, sha1_next_e, 4)
VECTOR_HANDLER(sha1msg1, combine, sha1_begin_schedule, 4)
VECTOR_HANDLER(sha1msg2, combine, sha1_end_schedule, 4)
VECTOR_HANDLER(sha256rnds2, sha256_two_rounds)
VECTOR_HANDLER(sha256msg1, combine, sha256_begin_schedule, 4)
VECTOR_HANDLER(sha256msg2, combine, sha256_end_schedule, 4)

const struct vector_entry vector_ciphers[] = {
    {ZYDIS_MNEMONIC_AESENC, aesenc},
    {ZYDIS_MNEMONIC_AESDEC, aesdec},
    {ZYDIS_MNEMONIC_AESENCLAST, aesenclast},
    {ZYDIS_MNEMONIC_AESDECLAST, aesdeclast},
    {ZYDIS_MNEMONIC_AESIMC, aesimc},
    {ZYDIS_MNEMONIC_AESKEYGENASSIST, aeskeygenassist},
    {ZYDIS_MNEMONIC_PCLMULQDQ, pclmulqdq},
    {ZYDIS_MNEMONIC_SHA1RNDS4, sha1rnds4},
    {ZYDIS_MNEMONIC_SHA1NEXTE, sha1nexte},
    {ZYDIS_MNEMONIC_SHA1MSG1, sha1msg1},
    {ZYDIS_MNEMONIC_SHA1MSG2, sha1msg2},
    {ZYDIS_MNEMONIC_SHA256RNDS2, sha256rnds2},
    {ZYDIS_MNEMONIC_SHA256MSG1, sha256msg1},
    {ZYDIS_MNEMONIC_SHA256MSG2, sha256msg2},
    {0},
};
