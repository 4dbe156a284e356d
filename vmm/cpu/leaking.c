#include "vmm/cpu/leaking.h"

enum leaking_kind leaking_kind_of(const struct decoded *decoded) {
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
        return LEAKING_TIME_STAMP;
    case ZYDIS_MNEMONIC_CPUID:
        return LEAKING_CPUID;
    case ZYDIS_MNEMONIC_RDRAND:
    case ZYDIS_MNEMONIC_RDSEED:
        return LEAKING_RANDOMNESS;
    case ZYDIS_MNEMONIC_RDPID:
    case ZYDIS_MNEMONIC_LSL:
        return LEAKING_PROCESSOR_NUMBER;
    case ZYDIS_MNEMONIC_FNSTENV:
    case ZYDIS_MNEMONIC_FNSAVE:
        return decoded->info.attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE ? LEAKING_SHORT_FPU_STATE
                                                                       : LEAKING_FPU_STATE;
    case ZYDIS_MNEMONIC_FXSAVE:
    case ZYDIS_MNEMONIC_FXSAVE64:
        return LEAKING_FPU_STATE;
    case ZYDIS_MNEMONIC_XGETBV:
    case ZYDIS_MNEMONIC_XSAVE:
    case ZYDIS_MNEMONIC_XSAVE64:
    case ZYDIS_MNEMONIC_XSAVEC:
    case ZYDIS_MNEMONIC_XSAVEC64:
    case ZYDIS_MNEMONIC_XSAVEOPT:
    case ZYDIS_MNEMONIC_XSAVEOPT64:
        return LEAKING_EXTENDED_STATE;
    default:
        return LEAKING_NOTHING;
    }
}
