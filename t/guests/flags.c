// Everything through which a program could see that it is being stepped.
#include <stdio.h>

#include "dejavm.h"

static char source[10000] = {1}, copy[10000];
unsigned long seen[3];

int main(void) {
    void *to = copy, *from = source;
    dejavm_mark("ready");
    __asm__ volatile("lea -128(%%rsp), %%rsp; xor %%eax, %%eax; pushf; pop (%2)\n"
                     "pushf; popf; pushfw; popw 8(%2)\n"
                     "mov $10000, %%ecx; rep movsb\n"
                     "mov $39, %%eax; syscall; mov %%r11, 16(%2); lea 128(%%rsp), %%rsp"
                     : "+D"(to), "+S"(from)
                     : "r"(seen)
                     : "rax", "rcx", "r11", "memory", "cc");
    printf("%lx %lx %lx\n", seen[0], seen[1], seen[2]);
    return 0;
}
