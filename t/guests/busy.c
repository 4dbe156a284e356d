// Computes with x86-64-v3 for long enough to run in the window, and all the while changes its own
// memory in the ways that the window must notice. The arguments are the number of rounds and, to
// use what only a kernel has, any word.
#include <immintrin.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, COUNT = 1 << 15, BYTES = COUNT * sizeof(uint32_t), PASSES = 12 };

uint32_t numbers[COUNT] __attribute__((aligned(PAGE)));
static float reals[COUNT];
static volatile sig_atomic_t faults;

static void *map(size_t size, int rights) {
    return mmap(NULL, size, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

__attribute__((target("avx2,fma,f16c,bmi2,lzcnt,aes,pclmul,sha"))) static uint64_t
compute(uint32_t *words, uint64_t sum) {
    for (unsigned pass = 0; pass < PASSES; pass++) {
        for (size_t i = 0; i < COUNT; i++) {
            words[i] = words[i] * 2654435761u + (uint32_t)(i ^ sum);
            reals[i] = reals[i] * 0.5f + (float)(words[i] >> 20);
        }
        for (size_t i = 0; i < COUNT; i += 16)
            sum += _pdep_u64(words[words[i] % COUNT], sum) + (uint64_t)reals[i] + _lzcnt_u64(sum);
    }
    __m128i block = _mm_aesenc_si128(_mm_loadu_si128((__m128i *)words), _mm_set1_epi32((int)sum));
    block = _mm_sha256msg1_epu32(_mm_clmulepi64_si128(block, block, 1), block);
    block = _mm256_cvtps_ph(_mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(block)), 0);
    return sum + _mm_cvtsi128_si64(block);
}

static uint64_t run_new_code(uint8_t *code, uint32_t value, uint64_t sum) {
    uint32_t (*function)(void);
    memcpy(code, (uint8_t[]){0xb8, 0, 0, 0, 0, 0xc3}, 6); // mov eax, value; ret
    memcpy(code + 1, &value, sizeof value);
    memcpy(&function, &code, sizeof function);
    for (unsigned i = 0; i < 100; i++)
        sum += function();
    return sum;
}

// The handler spoils a vector register, which the kernel must put back.
static void allow_writes(int signal, siginfo_t *information, void *context) {
    (void)signal, (void)context;
    __asm__ volatile("vzeroall" ::: "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7");
    faults++;
    uint8_t *address = information->si_addr;
    mprotect(address - (uintptr_t)address % PAGE, PAGE, PROT_READ | PROT_WRITE);
}

// The child must not see what its parent writes after the fork. The kernel writes its answer.
static uint64_t share_with_child(uint64_t sum) {
    int ends[2];
    if (pipe(ends))
        abort();
    if (fork() == 0) {
        sum = compute(numbers, sum);
        _exit(write(ends[1], &sum, sizeof sum) < 0);
    }
    sum = compute(numbers, sum + 1);
    if (read(ends[0], numbers + sum % (COUNT - 1), sizeof sum) < 0 || wait(NULL) < 0)
        abort();
    close(ends[0]);
    close(ends[1]);
    return sum;
}

int main(int count, char **arguments) {
    uint8_t *code = map(PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
    uint64_t sum = 0;
    if (count > 2)
        sigaction(SIGSEGV,
                  &(struct sigaction){.sa_sigaction = allow_writes, .sa_flags = SA_SIGINFO}, NULL);
    for (long round = strtol(arguments[1], NULL, 10); round > 0; round--) {
        uint32_t *fresh = map(BYTES, PROT_READ | PROT_WRITE);
        sum = compute(fresh, compute(numbers, sum));
        madvise(fresh, BYTES / 2, MADV_DONTNEED);
        sum = run_new_code(code, round, compute(fresh, sum));
        munmap(fresh, BYTES);
        if (count > 2 && round % 4 == 0)
            mprotect((uint8_t *)numbers + sum % (BYTES / PAGE) * PAGE, PAGE, PROT_READ);
        if (count > 2 && round % 8 == 1)
            sum = share_with_child(sum);
    }
    printf("%016llx after %d faults\n", (unsigned long long)sum, faults);
    return 0;
}
