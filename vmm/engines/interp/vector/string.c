// The text instructions of SSE4.2 (Intel SDM volume 2, section 4.1), and CRC32.
#include "vmm/engines/interp/vector/vector.h"

// The bits of the immediate.
enum {
    OF_WORDS = 1 << 0,
    IS_SIGNED = 1 << 1,
    AGGREGATION = 3 << 2,
    NEGATE = 1 << 4,
    NEGATE_ONLY_TEXT = 1 << 5,
    LAST_INDEX = 1 << 6, // if the result is an index
    WIDE_MASK = 1 << 6,  // if it is a mask
};

enum { EQUAL_ANY = 0 << 2, RANGES = 1 << 2, EQUAL_EACH = 2 << 2, EQUAL_ORDERED = 3 << 2 };

enum ending { EXPLICIT_LENGTH, NULL_TERMINATED };
enum answer { AS_INDEX, AS_MASK };

struct text {
    int characters[XMM_BYTES];
    unsigned length, capacity;
};

INLINE struct text text_of(const union vector *vector, unsigned size, bool is_signed) {
    struct text text = {.capacity = XMM_BYTES / size};
    for (unsigned i = 0; i < text.capacity; i++)
        text.characters[i] =
            is_signed ? (int)signed_lane(vector, size, i) : (int)lane(vector, size, i);
    while (text.length < text.capacity && text.characters[text.length])
        text.length++;
    return text;
}

static struct text read_text(union vector vector, uint8_t control) {
    bool is_signed = control & IS_SIGNED;
    return control & OF_WORDS ? text_of(&vector, 2, is_signed) : text_of(&vector, 1, is_signed);
}

static unsigned explicit_length(int64_t value, int64_t capacity) {
    int64_t length = clamp(value, -capacity, capacity);
    return length < 0 ? -length : length;
}

static bool is_in_set(const struct text *set, int character) {
    for (unsigned i = 0; i < set->length; i++)
        if (set->characters[i] == character)
            return true;
    return false;
}

static bool is_in_ranges(const struct text *ranges, int character) {
    for (unsigned i = 0; i + 1 < ranges->length; i += 2)
        if (ranges->characters[i] <= character && character <= ranges->characters[i + 1])
            return true;
    return false;
}

static bool is_same_at(const struct text *a, const struct text *b, unsigned i) {
    if (i >= a->length || i >= b->length)
        return i >= a->length && i >= b->length;
    return a->characters[i] == b->characters[i];
}

// A match may run off the end of the register, but not off the end of the text.
static bool starts_at(const struct text *pattern, const struct text *text, unsigned start) {
    for (unsigned i = 0; i < pattern->length && start + i < text->capacity; i++)
        if (start + i >= text->length || pattern->characters[i] != text->characters[start + i])
            return false;
    return true;
}

static bool matches_at(const struct text *pattern, const struct text *text, unsigned i,
                       uint8_t control) {
    switch (control & AGGREGATION) {
    case EQUAL_ANY:
        return i < text->length && is_in_set(pattern, text->characters[i]);
    case RANGES:
        return i < text->length && is_in_ranges(pattern, text->characters[i]);
    case EQUAL_EACH:
        return is_same_at(pattern, text, i);
    default:
        return starts_at(pattern, text, i);
    }
}

// A bit for each position in the text.
static unsigned find_matches(const struct text *pattern, const struct text *text, uint8_t control) {
    unsigned matches = 0;
    for (unsigned i = 0; i < text->capacity; i++)
        matches |= (unsigned)matches_at(pattern, text, i, control) << i;
    if (control & NEGATE)
        matches ^= (1u << (control & NEGATE_ONLY_TEXT ? text->length : text->capacity)) - 1;
    return matches;
}

static unsigned index_of(unsigned matches, unsigned capacity, uint8_t control) {
    if (!matches)
        return capacity;
    return control & LAST_INDEX ? 31 - __builtin_clz(matches) : __builtin_ctz(matches);
}

static union vector mask_of(unsigned matches, unsigned capacity, uint8_t control) {
    union vector mask = {{matches, 0}};
    if (control & WIDE_MASK)
        for (unsigned i = 0; i < XMM_BYTES; i++)
            mask.s8[i] = matches >> (i * capacity / XMM_BYTES) & 1 ? -1 : 0;
    return mask;
}

static void compare_texts(struct interp *cpu, const struct instruction *instruction,
                          enum ending ending, enum answer answer) {
    uint8_t control = instruction->immediate;
    struct text text = read_text(get_source_as(cpu, instruction, UNALIGNED), control);
    struct text pattern = read_text(get_destination(cpu, instruction), control);
    unsigned capacity = text.capacity;
    if (ending == EXPLICIT_LENGTH) {
        pattern.length = explicit_length(sign_extend(cpu->gpr[RAX], instruction->size), capacity);
        text.length = explicit_length(sign_extend(cpu->gpr[RDX], instruction->size), capacity);
    }
    unsigned matches = find_matches(&pattern, &text, control);
    if (answer == AS_INDEX)
        cpu->gpr[RCX] = index_of(matches, capacity, control);
    else
        set_xmm(cpu, 0, mask_of(matches, capacity, control));
    set_flags(cpu, FLAGS_STATUS,
              (matches ? FLAG_CF : 0) | (matches & 1 ? FLAG_OF : 0) |
                  (text.length < capacity ? FLAG_ZF : 0) |
                  (pattern.length < capacity ? FLAG_SF : 0));
}

// Castagnoli's polynomial, least significant bit first, and its remainders for four bits at a time.
#define CRC_BIT(crc) ((crc) >> 1 ^ ((crc) % 2 ? 0x82f63b78 : 0))
#define CRC_NIBBLE(n) CRC_BIT(CRC_BIT(CRC_BIT(CRC_BIT(n))))
#define CRC_ROW(n) CRC_NIBBLE(n), CRC_NIBBLE((n) + 1), CRC_NIBBLE((n) + 2), CRC_NIBBLE((n) + 3)

// An integer instruction, which works with the vector unit off.
static void crc32(struct interp *cpu, const struct instruction *instruction) {
    static const uint32_t remainders[16] = {CRC_ROW(0u), CRC_ROW(4u), CRC_ROW(8u), CRC_ROW(12u)};
    uint64_t data = get_operand(cpu, instruction, 1);
    uint32_t crc = cpu->gpr[instruction->operands[0].index];
    for (unsigned i = 0; i < 2u * instruction->operands[1].size; i++, data >>= 4)
        crc = crc >> 4 ^ remainders[(crc ^ data) % 16];
    cpu->gpr[instruction->operands[0].index] = crc;
}

VECTOR_HANDLER(pcmpestri, compare_texts, EXPLICIT_LENGTH, AS_INDEX)
VECTOR_HANDLER(pcmpestrm, compare_texts, EXPLICIT_LENGTH, AS_MASK)
VECTOR_HANDLER(pcmpistri, compare_texts, NULL_TERMINATED, AS_INDEX)
VECTOR_HANDLER(pcmpistrm, compare_texts, NULL_TERMINATED, AS_MASK)

const struct vector_entry vector_strings[] = {
    {ZYDIS_MNEMONIC_PCMPESTRI, pcmpestri}, {ZYDIS_MNEMONIC_PCMPESTRM, pcmpestrm},
    {ZYDIS_MNEMONIC_PCMPISTRI, pcmpistri}, {ZYDIS_MNEMONIC_PCMPISTRM, pcmpistrm},
    {ZYDIS_MNEMONIC_CRC32, crc32},         {0},
};
