// Two threads hold different values in every kind of register across system calls. With an
// argument that includes the upper halves of the AVX registers.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct registers {
    uint64_t vector[4];
    double top;
    uint32_t mxcsr;
    uint16_t control, carry;
};

static int has_avx;

static void *hold(void *values) {
    const struct registers *in = values;
    struct registers out = *in;
    memset(out.vector, 0, has_avx ? 32 : 16);
    __asm__ volatile("ldmxcsr 40(%0); fldcw 44(%0); fldl 32(%0); movdqu (%0), %%xmm9\n"
                     "test %2, %2; jz 1f; vmovdqu (%0), %%ymm9\n"
                     "1: btw $0, 46(%0)\n"
                     ".rept 4; mov $24, %%eax; syscall; .endr\n" // sched_yield
                     "setc 46(%1); stmxcsr 40(%1); fnstcw 44(%1); fstpl 32(%1)\n"
                     "movdqu %%xmm9, (%1); test %2, %2; jz 2f; vmovdqu %%ymm9, (%1); 2:"
                     :
                     : "r"(in), "r"(&out), "r"(has_avx)
                     : "rax", "rcx", "r11", "xmm9", "memory", "cc");
    int kept = memcmp(in->vector, out.vector, sizeof out.vector) == 0 && in->top == out.top &&
               in->mxcsr == out.mxcsr && in->control == out.control && in->carry == out.carry;
    puts(kept ? "kept" : "lost");
    return NULL;
}

int main(int argc, char **argv) {
    static struct registers first = {{1, 2, 3, 4}, 1.5, 0x7f80, 0x0f7f, 1},
                            second = {{5, 6, 7, 8}, -2.25, 0xbfc0, 0x067f, 0};
    (void)argv;
    has_avx = argc > 1;
    pthread_t thread;
    pthread_create(&thread, NULL, hold, &first);
    hold(&second);
    return pthread_join(thread, NULL);
}
