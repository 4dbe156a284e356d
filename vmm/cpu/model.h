// The CPU model is the one processor that every guest sees, whatever the host has: x86-64-v2 with
// RDTSCP and RDRAND. This file gives its answers to the CPUID instruction.
#pragma once

#include <stdint.h>

struct cpuid_answer {
    uint32_t eax, ebx, ecx, edx;
};

// Puts an answer in the general registers.
void cpu_set_cpuid(uint64_t *gpr, struct cpuid_answer answer);

struct cpuid_answer model_cpuid(uint32_t leaf);

// Returns the answer of the host core that runs this call, for the `cpuid` leak. The feature bits
// are still the model's, because the guest would otherwise use instructions that the engine may
// lack.
struct cpuid_answer host_cpuid(uint32_t leaf, uint32_t subleaf);
