// Prints what the CPU model and the translator make of every opcode, in the form of
// t/vmm/model.txt.
#include "vmm/base/allocate.h"
#include "vmm/base/digest.h"
#include "vmm/engines/interp/exceptions.h"
#include "vmm/engines/interp/instruction.h"
#include "vmm/engines/soft/plan.h"

#include <stdio.h>
#include <stdlib.h>

// The forms of one mnemonic. A form is a choice of prefixes, opcode and ModRM byte.
struct row {
    unsigned forms, executed, translated;
    struct digester facts;
};

// The row of ZYDIS_MNEMONIC_INVALID is for all that decodes but is outside the model.
static struct row rows[ZYDIS_MNEMONIC_MAX_VALUE + 1];

static void add_text(struct digester *facts, const char *text) {
    digester_add_sized(facts, text, strlen(text));
}

// What the VMM takes from Zydis's tables. The numbers of its enumerations vary, so names are used.
static void add_facts(struct digester *facts, const struct decoded *decoded) {
    const ZydisDecodedInstruction *info = &decoded->info;
    const ZydisAccessedFlags *flags = info->cpu_flags;
    add_text(facts, ZydisMnemonicGetString(info->mnemonic));
    add_text(facts, ZydisCategoryGetString(info->meta.category));
    const uint32_t numbers[] = {info->length,
                                info->operand_width,
                                flags->tested,
                                flags->modified,
                                flags->set_0,
                                flags->set_1,
                                flags->undefined,
                                info->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR,
                                (info->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) != 0};
    digester_add_sized(facts, numbers, sizeof numbers);
    if (!model_has(decoded, true) || does_nothing(decoded))
        return;
    for (size_t i = 0; i < info->operand_count_visible; i++) {
        digester_add_number(facts, decoded->operands[i].size);
        digester_add_number(facts,
                            (decoded->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0);
    }
}

static void add_form(const uint8_t bytes[MAX_INSTRUCTION_BYTES], size_t opcode_at) {
    struct step step = {0};
    struct instruction instruction;
    const ZydisDecodedInstruction *info = &step.decoded.info;
    // A byte that is a prefix or an escape is not the opcode, and has its turn elsewhere.
    if (!decode(&step.decoded, 0, bytes, MAX_INSTRUCTION_BYTES) || info->opcode != bytes[opcode_at])
        return;
    instruction_prepare(&instruction, &step.decoded, false);
    bool is_executed = instruction.execute != raise_invalid_opcode;
    bool is_translated = step_classify(&step, 0, true, HOST_HAS_V3);
    struct row *row =
        &rows[model_has(&step.decoded, true) ? info->mnemonic : ZYDIS_MNEMONIC_INVALID];
    if (row->forms++ == 0)
        digester_start(&row->facts, "forms");
    row->executed += is_executed;
    row->translated += is_translated;
    digester_add_sized(&row->facts, bytes, info->length);
    digester_add_number(
        &row->facts, is_executed + 2 * is_translated +
                         4 * (model_has(&step.decoded, true) != model_has(&step.decoded, false)));
    add_facts(&row->facts, &step.decoded);
}

// Of the ModRM bytes that name memory, those with [RAX] and with [RIP + offset] stand for all.
static void add_opcodes(const char *start) {
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    size_t opcode_at = strlen(start);
    memset(bytes, 1, sizeof bytes);
    for (size_t i = 0; i < opcode_at; i++)
        bytes[i] = start[i];
    for (unsigned opcode = 0; opcode < 256; opcode++)
        for (unsigned modrm = 0; modrm < 256; modrm++)
            if (modrm >= 0xc0 || (modrm & 0xc7) == RAX || (modrm & 0xc7) == RBP) {
                bytes[opcode_at] = opcode;
                bytes[opcode_at + 1] = modrm;
                add_form(bytes, opcode_at);
            }
}

static void add_legacy_forms(void) {
    static const char *const prefixes[] = {"",     "\x66", "\xf2",     "\xf3",
                                           "\xf0", "\x67", "\x66\xf2", "\x66\xf3"};
    static const char *const maps[] = {"", "\x0f", "\x0f\x38", "\x0f\x3a"};
    for (size_t prefix = 0; prefix < COUNT_OF(prefixes); prefix++)
        for (int is_wide = 0; is_wide < 2; is_wide++)
            for (size_t map = 0; map < COUNT_OF(maps); map++) {
                char start[8];
                snprintf(start, sizeof start, "%s%s%s", prefixes[prefix], is_wide ? "\x48" : "",
                         maps[map]);
                add_opcodes(start);
            }
}

// Each opcode map of VEX and EVEX, with each implied prefix and each value of W.
static void add_vector_forms(void) {
    for (int map = 1; map < 8; map++)
        for (int bits = 0; bits < 16; bits++) {
            int w_and_prefix = (bits & 8) << 4 | (bits & 3), is_long = bits >> 2 & 1;
            add_opcodes((char[]){'\xc4', (char)(0xe0 | map),
                                 (char)(0x78 | w_and_prefix | is_long << 2), 0});
            add_opcodes((char[]){'\x62', (char)(0xf0 | map), (char)(0x7c | w_and_prefix),
                                 (char)(8 | is_long << 6), 0});
        }
}

int main(void) {
    add_legacy_forms();
    add_vector_forms();
    for (size_t mnemonic = 0; mnemonic < COUNT_OF(rows); mnemonic++) {
        struct row *row = &rows[mnemonic];
        if (!row->forms)
            continue;
        struct digest digest = digester_finish(&row->facts);
        printf("%s %u %u %u %08x\n", mnemonic ? ZydisMnemonicGetString(mnemonic) : "(others)",
               row->forms, row->executed, row->translated, (uint32_t)load64(digest.bytes));
    }
    return EXIT_SUCCESS;
}
