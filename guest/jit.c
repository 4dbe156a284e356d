// A leak that no loader can see: RDRAND in code made at run time, after a long computation with no
// system call. Usage: jit [ROUNDS], each of about five instructions.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    // mov rax, rdi; rdrand rdx; xor rax, rdx; ret
    static const uint8_t code[] = {0x48, 0x89, 0xf8, 0x48, 0x0f, 0xc7,
                                   0xf2, 0x48, 0x31, 0xd0, 0xc3};
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 250000000;
    uint8_t *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return 1;
    printf("rdrand will be at %p\n", (void *)(page + 3));
    fflush(stdout);

    uint64_t state = 1;
    for (long round = 0; round < rounds; round++)
        state = state * 6364136223846793005 + round;
    memcpy(page, code, sizeof code);
    uint64_t (*mix)(uint64_t) = (uint64_t(*)(uint64_t))page;
    printf("%lx\n", mix(state));
    return 0;
}
