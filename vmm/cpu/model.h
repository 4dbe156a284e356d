// The fixed CPU model, as CPUID describes it: x86-64-v2 with RDTSCP and RDRAND.
#pragma once

#include <stdint.h>

struct cpuid_answer {
    uint32_t eax, ebx, ecx, edx;
};

// Puts an answer in the general registers.
void cpu_set_cpuid(uint64_t *gpr, struct cpuid_answer answer);

struct cpuid_answer model_cpuid(uint32_t leaf);

// The answer of the host core that runs this call, for the `cpuid` leak. Feature bits stay the
// model's, or the guest would choose instructions that the engine may not have.
struct cpuid_answer host_cpuid(uint32_t leaf, uint32_t subleaf);
