// The CPU model is the one processor that every guest sees, whatever the host has. There are two:
// x86-64-v2 with RDTSCP and RDRAND, and x86-64-v3, which also has AES, PCLMULQDQ and SHA. This file
// gives their answers to the CPUID instruction.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The bit of a machine's make-up that chooses the second model; see machine/makeup.h.
enum { MODEL_V3_PART = 1 << 6 };

static inline const char *model_name(bool is_v3) {
    return is_v3 ? "x86-64-v3" : "x86-64-v2";
}

struct cpuid_answer {
    uint32_t eax, ebx, ecx, edx;
};

// Puts an answer in the general registers.
void cpu_set_cpuid(uint64_t *gpr, struct cpuid_answer answer);

// The answers are those that a program gets, for which a kernel has turned XSAVE and AVX on.
struct cpuid_answer model_cpuid(bool is_v3, uint32_t leaf, uint32_t subleaf);

// Returns the answer of the host core that runs this call, for the `cpuid` leak. The feature bits
// are still the model's, because the guest would otherwise use instructions that the engine may
// lack.
struct cpuid_answer host_cpuid(bool is_v3, uint32_t leaf, uint32_t subleaf);

// The groups of instructions that the second model adds.
enum {
    HOST_HAS_AVX2 = 1 << 0, // with AVX and F16C, and the host's kernel has turned them on
    HOST_HAS_FMA = 1 << 1,
    HOST_HAS_BMI = 1 << 2, // both sets, LZCNT and MOVBE
    HOST_HAS_AES = 1 << 3, // and PCLMULQDQ
    HOST_HAS_SHA = 1 << 4,
    HOST_HAS_V3 = (1 << 5) - 1,
};

// Returns the groups that the host's CPU has.
unsigned host_features(void);
