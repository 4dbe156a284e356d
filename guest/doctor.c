// The trials of `dejavm doctor`, chosen by the first letter of the argument. It is built without a
// C library, so that it adds little to the executable that carries it.
#include "dejavm.h"

#include <sys/mman.h>

volatile long counter;
static _Alignas(4096) volatile uint8_t page[4096];

static void protect(long rights) {
    long number = SYS_mprotect;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(page), "S"(sizeof page), "d"(rights)
                     : "rcx", "r11", "memory");
}

// The virtual counter has hardly started; any host's is far beyond 2^32.
static long generated_rdtsc_leaks(void) {
    static const uint8_t code[] = {0x0f, 0x31, 0x89, 0xd0, 0xc3}; // rdtsc; mov eax, edx; ret
    for (size_t i = 0; i < sizeof code; i++)
        page[i] = code[i];
    protect(PROT_READ | PROT_EXEC);
    return ((uint32_t(*)(void))page)() != 0;
}

static long try(char trial) {
    page[0] = 1;
    dejavm_mark("ready");
    switch (trial) {
    case 'c':
        for (;;)
            counter += dejavm_call(SYS_getpid, 0, 0);
    case 'p':
        protect(PROT_READ);
        return page[0] = 0;
    case 't':
        return generated_rdtsc_leaks();
    default:
        __asm__ volatile("vzeroupper");
        return 0;
    }
}

__attribute__((used)) static void enter(char **stack) {
    dejavm_call(SYS_exit_group, try(stack[2][0]), 0);
}

__asm__(".text; .globl _start; _start: mov %rsp, %rdi; call enter");
