// Leaking instructions in the places where a loader has to find them. Each line of output is a name
// and a value; the time-stamp counter of a machine that has just started is small.
#include <cpuid.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

// NOLINTBEGIN(bugprone-macro-parentheses): assembly must be a bare literal
#define SHOW(name, code) \
    do { \
        uint64_t value = 0; \
        __asm__ volatile(code : "+a"(value) : : "rbx", "rcx", "rdx", "cc"); \
        printf(name " %lu\n", value); \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)
#define WHOLE_COUNT "; shl $32, %%rdx; or %%rdx, %%rax"

// traps.S
uint64_t plain(void), after_data(void), after_jump(void), by_table(long), untyped(void);
extern uint64_t (*const only_pointed_at)(void);

static volatile int choice;

__attribute__((noinline)) static uint64_t in_switch(int which) {
    switch (which) {
    case 0:
        return __rdtsc();
    case 1:
        return __rdtsc() + choice;
    case 2:
        choice = 0;
        return __rdtsc() * 3;
    case 3:
        return __rdtsc() ^ 5;
    case 4:
        return __rdtsc() / 7;
    case 5:
        return __rdtsc() << 1;
    default:
        abort();
    }
}

__attribute__((noinline)) static uint64_t by_label(int which) {
    static const void *const labels[] = {&&first, &&second};
    goto *labels[which];
first:
    return __rdtsc();
second:
    return __rdtsc() + 1;
}

static uint64_t behind_pointer(void) {
    return __rdtsc();
}

static uint64_t (*volatile pointer)(void) = behind_pointer;

static void show_instructions(void) {
    SHOW("tsc rdtsc", "rdtsc" WHOLE_COUNT);
    SHOW("tsc rdtscp", "rdtscp" WHOLE_COUNT);
    SHOW("core rdtscp", "rdtscp; mov %%rcx, %%rax");
    SHOW("core rdpid", "dec %%rax; rdpid %%rax");
    SHOW("core lsl", "mov $0x7b, %%ecx; dec %%eax; lsl %%ecx, %%eax");
    SHOW("core cpuid", "inc %%eax; cpuid; shr $24, %%ebx; mov %%ebx, %%eax");
    SHOW("random rdrand64", "rdrand %%rax");
    SHOW("random rdrand32", "rdrand %%eax");
    SHOW("random rdrand16", "rdrand %%ax");
    SHOW("random rdseed", "rdseed %%rbx; mov %%rbx, %%rax");
    SHOW("carry rdrand", "clc; rdrand %%rbx; setc %%al");
    SHOW("avx cpuid", "inc %%eax; cpuid; and $0x1c000000, %%ecx; mov %%ecx, %%eax");
    unsigned brand[5] = {0};
    __cpuid(0x80000002, brand[0], brand[1], brand[2], brand[3]);
    printf("brand cpuid %s\n", (const char *)brand);
    uint32_t environment[7];
    __asm__ volatile("fld1; fnstenv %0; fstp %%st(0)" : "=m"(environment));
    printf("pointer fnstenv %u\n", environment[3]);
}

int main(void) {
    show_instructions();
    for (int i = 0; i < 6; i++)
        printf("tsc case%d %lu\n", i, in_switch(i + choice));
    for (int i = 0; i < 2; i++) {
        printf("tsc label%d %lu\n", i, by_label(i + choice));
        printf("tsc table%d %lu\n", i, by_table(i));
    }
    printf("tsc pointer %lu\n", pointer());
    printf("tsc plain %lu\n", plain());
    printf("tsc after_data %lu\n", after_data());
    printf("tsc after_jump %lu\n", after_jump());
    printf("tsc untyped %lu\n", untyped());
    printf("tsc only_pointed_at %lu\n", only_pointed_at());
    return 0;
}
