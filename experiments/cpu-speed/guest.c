// guest KIND WORK: computes for a time in proportion to WORK, and prints a checksum.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *zeroed(size_t size) {
    void *memory = calloc(1, size);
    if (!memory) {
        perror("calloc");
        exit(1);
    }
    return memory;
}

static uint64_t collatz(uint64_t work) {
    uint64_t steps = 0;
    for (uint64_t start = 1; start <= work * 3000; start++)
        for (uint64_t n = start; n != 1; steps++)
            n = n % 2 ? 3 * n + 1 : n / 2;
    return steps;
}

static uint64_t mandelbrot(uint64_t work) {
    uint64_t steps = 0;
    for (uint64_t row = 0; row < work; row++)
        for (int column = 0; column < 2000; column++) {
            double real = column * 0.0015 - 2, imaginary = (double)row / (double)work, x = 0, y = 0;
            for (int i = 0; i < 600 && x * x + y * y < 4; i++, steps++) {
                double next = x * x - y * y + real;
                y = 2 * x * y + imaginary;
                x = next;
            }
        }
    return steps;
}

// Bound by memory bandwidth, over 64 MiB.
static uint64_t stream(uint64_t work) {
    enum { WORDS = 4 << 20 };
    uint64_t *a = zeroed(WORDS * sizeof *a), *b = zeroed(WORDS * sizeof *b);
    for (uint64_t pass = 0; pass < work / 4; pass++)
        for (size_t i = 0; i < WORDS; i++) {
            a[i] += b[i] + i;
            b[i] ^= a[i];
        }
    uint64_t sum = a[WORDS - 1];
    free(a);
    free(b);
    return sum;
}

// Bound by cache and TLB misses, over 64 MiB.
static uint64_t chase(uint64_t work) {
    enum { LINKS = 16 << 20 };
    uint32_t *next = zeroed(LINKS * sizeof *next), at = 0;
    for (uint32_t i = 0; i < LINKS; i++)
        next[i] = (i * 1664525 + 1013904223) % LINKS; // The links form one cycle.
    for (uint64_t step = 0; step < work * 10000; step++)
        at = next[at];
    free(next);
    return at;
}

// Bound by page faults: each page is used once.
static uint64_t touch(uint64_t work) {
    size_t size = work << 19;
    volatile uint8_t *bytes = zeroed(size);
    for (size_t i = 0; i < size; i += 4096)
        bytes[i] = 1;
    free((void *)bytes);
    return size;
}

static uint64_t calls(uint64_t work) {
    for (uint64_t i = 0; i < work * 50; i++)
        syscall(SYS_getppid);
    return work;
}

// With --leak rdrand, runs diverge only after all the work. The checker is timed on finding that.
static uint64_t leak(uint64_t work) {
    for (uint64_t i = 0; i < work; i++) {
        volatile uint64_t unit = 1;
        unit = collatz(unit);
    }
    uint64_t number;
    __asm__ volatile("rdrand %0" : "=r"(number) : : "cc");
    return number;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        uint64_t (*run)(uint64_t work);
    } kinds[] = {{"collatz", collatz}, {"mandelbrot", mandelbrot}, {"stream", stream},
                 {"chase", chase},     {"touch", touch},           {"calls", calls},
                 {"leak", leak}};
    for (size_t i = 0; argc == 3 && i < sizeof kinds / sizeof *kinds; i++)
        if (strcmp(argv[1], kinds[i].name) == 0)
            return printf("%" PRIu64 "\n", kinds[i].run(strtoull(argv[2], NULL, 10))) < 0;
    fputs("usage: guest collatz|mandelbrot|stream|chase|touch|calls|leak WORK\n", stderr);
    return 2;
}
