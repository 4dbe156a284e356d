// Every instruction form that Zydis knows, found by decoding the opcode space.
#pragma once

#include "t/differential/trial.h"

// What the encodings of one form have in common. It has no padding, so it compares as bytes.
struct shape {
    uint16_t mnemonic, map, opcode, is_locked, is_repeated, has_vendor_width;
    struct {
        uint16_t type, register_class, size;
    } operands[ZYDIS_MAX_OPERAND_COUNT];
};

// The bytes that select a form. Registers, addressing and immediates are left open.
struct encoding {
    const char *prefixes, *escape;
    bool is_wide, has_modrm;
    // With a VEX prefix, these stand for the first two. `vex` has its bits L and pp.
    uint8_t vex_map, vex, extra_register;
    uint8_t opcode, modrm;
};

struct form {
    struct shape shape;
    struct decoded example;
    struct {
        struct encoding *items; // the first is the example's
        size_t count, capacity;
    } encodings;
};

struct forms {
    struct form *items; // sorted by shape, so that those of a mnemonic are neighbours
    size_t count, capacity;
};

struct forms forms_enumerate(void);
void forms_free(struct forms *forms);
bool form_matches(const struct form *form, const struct decoded *decoded);

// Writes the encoding with these further REX bits, up to its ModRM byte. Returns the length.
size_t encoding_write(const struct encoding *encoding, uint8_t rex, uint8_t *bytes);
