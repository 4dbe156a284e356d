// An RDTSC that the loader cannot tell from data, reached after a short loop on its page.
#include <stdio.h>

#include "dejavm.h"

unsigned long doubtful(void);

__asm__(".text; .balign 4096\n"
        "doubtful: mov $1000, %ecx; 1: dec %ecx; jnz 1b; lea 2f(%rip), %rax; jmp *%rax\n"
        "2: rdtsc; shl $32, %rdx; or %rdx, %rax; ret; .balign 4096");

int main(void) {
    dejavm_mark("ready");
    printf("%lu\n", doubtful());
    return 0;
}
