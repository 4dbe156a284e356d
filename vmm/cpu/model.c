#include "vmm/cpu/model.h"

#include "vmm/cpu/registers.h"

#include <cpuid.h>
#include <string.h>

enum {
    // FPU DE PSE TSC MSR PAE CX8 APIC PGE CMOV PAT PSE36 CLFLUSH MMX FXSR
    FEATURES_SHARED_EDX = 0x018ba37d,
    FEATURES_EDX = FEATURES_SHARED_EDX | bit_SSE | bit_SSE2,
    FEATURES_ECX =
        bit_SSE3 | bit_SSSE3 | bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_RDRND,
    // SYSCALL NX RDTSCP LM
    EXTENDED_FEATURES_EDX =
        (FEATURES_SHARED_EDX & ~(1 << 19)) | 1 << 11 | 1 << 20 | 1 << 27 | 1 << 29,
    SIGNATURE = 0x60fb1,
};

// glibc reads no feature bits from a vendor it does not know. Of the two it knows, this one
// describes its caches in two leaves, where the other takes hundreds of trapped calls.
static struct cpuid_answer with_vendor(uint32_t highest_leaf) {
    return (struct cpuid_answer){highest_leaf, signature_AMD_ebx, signature_AMD_ecx,
                                 signature_AMD_edx};
}

static struct cpuid_answer brand(size_t part) {
    static const char name[48] = "DejaVM x86-64-v2";
    struct cpuid_answer answer;
    memcpy(&answer, name + part * sizeof answer, sizeof answer);
    return answer;
}

void cpu_set_cpuid(uint64_t *gpr, struct cpuid_answer answer) {
    gpr[RAX] = answer.eax;
    gpr[RBX] = answer.ebx;
    gpr[RCX] = answer.ecx;
    gpr[RDX] = answer.edx;
}

struct cpuid_answer model_cpuid(uint32_t leaf) {
    switch (leaf) {
    case 0:
        return with_vendor(1);
    case 1: // APIC id 0, one logical processor, 64-byte lines
        return (struct cpuid_answer){SIGNATURE, 0x00010800, FEATURES_ECX, FEATURES_EDX};
    case 0x80000000:
        return with_vendor(0x80000008);
    case 0x80000001:
        return (struct cpuid_answer){SIGNATURE, 0, bit_LAHF_LM, EXTENDED_FEATURES_EDX};
    case 0x80000002 ... 0x80000004:
        return brand(leaf - 0x80000002);
    case 0x80000005: // 32 KiB 8-way first-level caches
        return (struct cpuid_answer){0, 0, 0x20080140, 0x20080140};
    case 0x80000006: // 512 KiB second level, 16 MiB third
        return (struct cpuid_answer){0, 0, 0x02006140, 0x00808140};
    case 0x80000007: // the TSC is invariant
        return (struct cpuid_answer){0, 0, 0, 1 << 8};
    case 0x80000008: // 40 physical and 48 virtual address bits
        return (struct cpuid_answer){0x3028, 0, 0, 0};
    default:
        return (struct cpuid_answer){0};
    }
}

struct cpuid_answer host_cpuid(uint32_t leaf, uint32_t subleaf) {
    struct cpuid_answer host, model = model_cpuid(leaf);
    if (leaf == 7 || leaf == 0xd || leaf == 0x80000001)
        return model;
    __cpuid_count(leaf, subleaf, host.eax, host.ebx, host.ecx, host.edx);
    if (leaf == 1)
        return (struct cpuid_answer){host.eax, host.ebx, model.ecx, model.edx};
    return host;
}
