#include "t/differential/forms.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>

enum { REX = 0x40, REX_W = 8, FIRST_REGISTER_MODRM = 0xc0 };

static struct shape shape_of(const struct decoded *decoded) {
    const ZydisDecodedInstruction *info = &decoded->info;
    struct shape shape = {
        .mnemonic = info->mnemonic,
        .map = info->opcode_map,
        .opcode = info->opcode,
        .is_locked = (info->attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0,
        .is_repeated = is_repeated(decoded),
        .has_vendor_width = is_branch(decoded) && info->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE,
    };
    for (unsigned i = 0; i < info->operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        shape.operands[i].type = operand->type;
        if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
            operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
            continue; // its size may follow the address size, which is no part of a form
        shape.operands[i].size = operand->size;
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
            shape.operands[i].register_class = ZydisRegisterGetClass(operand->reg.value);
    }
    return shape;
}

bool form_matches(const struct form *form, const struct decoded *decoded) {
    struct shape shape = shape_of(decoded);
    return !memcmp(&shape, &form->shape, sizeof shape);
}

size_t encoding_write(const struct encoding *encoding, uint8_t rex, uint8_t *bytes) {
    uint8_t *next = mempcpy(bytes, encoding->prefixes, strlen(encoding->prefixes));
    const uint8_t last = (~encoding->extra_register & 15) << 3 | encoding->vex;
    if (encoding->vex_map == 1 && !rex && !encoding->is_wide)
        next = mempcpy(next, (uint8_t[]){0xc5, 0x80 | last}, 2);
    else if (encoding->vex_map)
        next = mempcpy(
            next,
            (uint8_t[]){0xc4, (~rex & 7) << 5 | encoding->vex_map, encoding->is_wide << 7 | last},
            3);
    else if (rex || encoding->is_wide)
        *next++ = REX | rex | (encoding->is_wide ? REX_W : 0);
    next = mempcpy(next, encoding->escape, strlen(encoding->escape));
    *next++ = encoding->opcode;
    if (encoding->has_modrm)
        *next++ = encoding->modrm;
    return next - bytes;
}

// Only the forms from `first` on can have the same opcode.
static void add_encoding(struct forms *forms, size_t first, const struct decoded *decoded,
                         struct encoding encoding) {
    struct shape shape = shape_of(decoded);
    size_t i = first;
    while (i < forms->count && memcmp(&forms->items[i].shape, &shape, sizeof shape) != 0)
        i++;
    if (i == forms->count)
        APPEND(*forms, (struct form){.shape = shape, .example = *decoded});
    APPEND(forms->items[i].encodings, encoding);
}

// Tries every register ModRM byte, and one memory operand for each value of the reg field.
static void add_modrm_bytes(struct forms *forms, size_t first, struct encoding encoding) {
    for (unsigned modrm = 0; modrm < 256; modrm += modrm < FIRST_REGISTER_MODRM ? 8 : 1) {
        uint8_t bytes[MAX_INSTRUCTION_BYTES] = {0};
        struct decoded decoded;
        if (modrm == 0x40)
            modrm = FIRST_REGISTER_MODRM;
        encoding.has_modrm = true;
        encoding.modrm = modrm | (encoding.extra_register ? RSP : 0);
        size_t length = encoding_write(&encoding, 0, bytes);
        if (!decode(&decoded, INSTRUCTION_ADDRESS, bytes, sizeof bytes))
            continue;
        // Otherwise the byte was a prefix, and another round finds the instruction.
        if (!encoding.vex_map &&
            (decoded.info.raw.prefix_count + strlen(encoding.escape) + 2 != length ||
             decoded.info.opcode != encoding.opcode))
            continue;
        encoding.has_modrm = decoded.info.attributes & ZYDIS_ATTRIB_HAS_MODRM;
        add_encoding(forms, first, &decoded, encoding);
        if (!encoding.has_modrm)
            return;
    }
}

static void add_opcode(struct forms *forms, const char *escape, uint8_t opcode) {
    static const char *const prefixes[] = {"",         "\x66", "\xf2",     "\xf3", "\x66\xf2",
                                           "\x66\xf3", "\xf0", "\x66\xf0", "\x67"};
    size_t first = forms->count;
    for (size_t i = 0; i < 2 * COUNT_OF(prefixes); i++)
        add_modrm_bytes(
            forms, first,
            (struct encoding){
                .prefixes = prefixes[i / 2], .escape = escape, .is_wide = i % 2, .opcode = opcode});
}

// A gather needs three different registers, and an index.
static void add_vex_opcode(struct forms *forms, uint8_t map, uint8_t opcode) {
    const size_t first = forms->count;
    const bool gathers = map == 2 && opcode >= 0x90 && opcode <= 0x93;
    for (uint8_t bits = 0; bits < 16; bits++)
        add_modrm_bytes(forms, first,
                        (struct encoding){.prefixes = "",
                                          .escape = "",
                                          .is_wide = bits >> 3,
                                          .vex_map = map,
                                          .vex = bits & 7,
                                          .extra_register = gathers ? 9 : 0,
                                          .opcode = opcode});
}

static int compare_forms(const void *a, const void *b) {
    const struct shape *left = a, *right = b;
    return left->mnemonic != right->mnemonic ? left->mnemonic - right->mnemonic
                                             : memcmp(left, right, sizeof *left);
}

static bool is_escape(size_t map, uint8_t opcode) {
    return map == 0 ? opcode == 0x0f : map == 1 && (opcode == 0x38 || opcode == 0x3a);
}

struct forms forms_enumerate(void) {
    static const char *const escapes[] = {"", "\x0f", "\x0f\x38", "\x0f\x3a"};
    struct forms forms = {0};
    for (size_t map = 0; map < COUNT_OF(escapes); map++)
        for (unsigned opcode = 0; opcode < 256; opcode++)
            if (!is_escape(map, opcode))
                add_opcode(&forms, escapes[map], opcode);
    for (uint8_t map = 1; map <= 3; map++)
        for (unsigned opcode = 0; opcode < 256; opcode++)
            add_vex_opcode(&forms, map, opcode);
    qsort(forms.items, forms.count, sizeof *forms.items, compare_forms);
    return forms;
}

void forms_free(struct forms *forms) {
    for (size_t i = 0; i < forms->count; i++)
        free(forms->items[i].encodings.items);
    free(forms->items);
}
