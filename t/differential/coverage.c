#include "t/differential/coverage.h"

#include "t/differential/report.h"
#include "vmm/base/allocate.h"
#include "vmm/cpu/leaking.h"
#include "vmm/cpu/model.h"
#include "vmm/engines/interp/instruction.h"

#include <stdio.h>

static bool is_word_in(const char *word, const char *words) {
    size_t length = strlen(word);
    for (const char *at = words; (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

// Extensions that took their encodings from the hint NOPs, which is what they are in the model.
static bool is_hint(const struct decoded *decoded) {
    uint8_t opcode = decoded->info.opcode;
    return decoded->info.opcode_map == ZYDIS_OPCODE_MAP_0F &&
           (opcode == 0x0d || (opcode >= 0x18 && opcode <= 0x1f));
}

static bool is_in_sets(const struct decoded *decoded, const char *sets) {
    return is_word_in(ZydisISASetGetString(decoded->info.meta.isa_set), sets);
}

static const char added_sets[] =
    "AVX AVX2 AVX2GATHER FMA F16C BMI1 BMI2 MOVBE XSAVE AES AVXAES PCLMULQDQ SHA";

static bool host_lacks(const struct decoded *decoded) {
    const unsigned lacking = ~host_features();
    return (lacking & HOST_HAS_AVX2 &&
            is_in_sets(decoded, "AVX AVX2 AVX2GATHER F16C XSAVE AVXAES")) ||
           (lacking & HOST_HAS_FMA && is_in_sets(decoded, "FMA")) ||
           (lacking & HOST_HAS_BMI && is_in_sets(decoded, "BMI1 BMI2 LZCNT MOVBE")) ||
           (lacking & HOST_HAS_SHA && is_in_sets(decoded, "SHA")) ||
           (lacking & HOST_HAS_AES &&
            (is_in_sets(decoded, "AES AVXAES PCLMULQDQ") || IS(decoded, M(VPCLMULQDQ))));
}

bool is_expected_in_model(const struct decoded *decoded, bool is_v3) {
    static const char sets[] =
        "I86 I186 I286REAL I286PROTECTED I386 I486REAL I486 PENTIUMREAL PPRO LONGMODE CMOV FAT_NOP "
        "PAUSE CLFSH LAHF CMPXCHG16B POPCNT X87 FCMOV SSE3X87 FXSAVE FXSAVE64 PENTIUMMMX SSE "
        "SSEMXCSR SSE_PREFETCH SSE2 SSE2MMX SSE3 SSSE3 SSSE3MMX SSE4 SSE42 RDTSCP RDRAND";
    if (is_v3 && is_in_sets(decoded, added_sets))
        return true;
    if (decoded->info.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        return false;
    return is_in_sets(decoded, sets) || is_hint(decoded) || IS(decoded, M(TZCNT), M(LZCNT));
}

static bool loads_segment(const struct decoded *decoded) {
    const ZydisDecodedOperand *first = &decoded->operands[0];
    return IS(decoded, M(LSS), M(LFS), M(LGS)) ||
           (IS(decoded, M(MOV), M(POP)) && first->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            ZydisRegisterGetClass(first->reg.value) == ZYDIS_REGCLASS_SEGMENT);
}

const char *exemption(const struct decoded *decoded) {
    const ZydisDecodedInstruction *info = &decoded->info;
    if (info->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED || IS(decoded, M(LGDT), M(RSM), M(RDPMC)))
        return "privileged";
    if (host_lacks(decoded))
        return "the host lacks it";
    if (instruction_leaks(decoded))
        return "emulated by the VMM";
    if (IS(decoded, M(SYSCALL), M(SYSENTER), M(INT), M(INT1), M(INT3)))
        return "enters the host's kernel";
    if (info->meta.category == ZYDIS_CATEGORY_IO ||
        info->meta.category == ZYDIS_CATEGORY_IOSTRINGOP || IS(decoded, M(CLI), M(STI)))
        return "needs I/O privilege";
    if (loads_segment(decoded) || info->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
        IS(decoded, M(IRET), M(IRETD), M(IRETQ)))
        return "loads a segment from the host's tables";
    if (IS(decoded, M(SGDT), M(SIDT), M(SLDT), M(STR), M(SMSW), M(LAR), M(VERR), M(VERW)))
        return "reads the host's system state";
    if (is_branch(decoded) && info->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE)
        return "16-bit on AMD and 64-bit on Intel";
    if (is_hint(decoded) && info->opcode == 0x0d && info->raw.modrm.mod == 3)
        return "#UD on AMD and a NOP on Intel";
    return NULL;
}

// The model may do without what a user program cannot use in long mode, or the VMM emulates.
static bool is_optional(const struct decoded *decoded, bool is_v3) {
    return IS(decoded, M(SYSENTER), M(SYSEXIT), M(RSM), M(RDPMC), M(UD0), M(UD1), M(UD2)) ||
           (instruction_leaks(decoded) && !is_expected_in_model(decoded, is_v3));
}

bool model_is_as_expected(const struct forms *forms, bool is_v3) {
    bool is_good = true;
    for (size_t i = 0; i < forms->count; i++) {
        const struct decoded *example = &forms->items[i].example;
        if (model_has(example, is_v3) != is_expected_in_model(example, is_v3) &&
            !is_optional(example, is_v3)) {
            report_instruction(model_has(example, is_v3) ? "beyond the model" : "missing", example);
            is_good = false;
        }
    }
    return is_good;
}

// Mnemonics that the search need not find. Those of AVX-512 begin with V or K.
static bool is_out_of_reach(const char *name) {
    static const char *const names[] = {
        // Only outside long mode
        "aaa aad aam aas arpl bound daa das into jcxz lds les popa popad popfd pusha pushad pushfd "
        "salc",
        // XOP
        "blcfill blci blcic blcmsk blcs blsfill blsic llwpcb lwpins lwpval slwpcb t1mskc tzmsk",
        // 3DNow!
        "pavgusb pf2id pf2iw pfacc pfadd pfcmpeq pfcmpge pfcmpgt pfcpit1 pfmax pfmin pfmul pfnacc "
        "pfpnacc pfrcp pfrcpit2 pfrsqit1 pfsqrt pfsub pfsubr pi2fd pi2fw pmulhrw pswapd",
        // AMX
        "ldtilecfg sttilecfg tdpbf16ps tdpbssd tdpbsud tdpbusd tdpbuud tileloadd tileloaddt1 "
        "tilerelease tilestored tilezero",
        // Knights Corner
        "clevict0 clevict1 delay jknzd jkzd spflt tzcnti",
        // New in Zydis 4.1, and so hidden by vmm/cpu/decode.c
        "aadd aand aor axor pbndkb pcommit prefetchit0 prefetchit1 rdmsrlist tdpfp16ps wrmsrlist "
        "wrmsrns",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (is_word_in(name, names[i]))
            return true;
    return name[0] == 'v' || name[0] == 'k';
}

bool every_mnemonic_is_known(const struct forms *forms) {
    bool was_found[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {false}, is_good = true;
    for (size_t i = 0; i < forms->count; i++)
        was_found[forms->items[i].shape.mnemonic] = true;
    for (unsigned mnemonic = 1; mnemonic < COUNT_OF(was_found); mnemonic++)
        if (!was_found[mnemonic] && !is_out_of_reach(ZydisMnemonicGetString(mnemonic))) {
            printf("# no encoding found for %s\n", ZydisMnemonicGetString(mnemonic));
            is_good = false;
        }
    return is_good;
}
