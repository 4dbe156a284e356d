// guest MIB STEPS: fills that much memory with distinct words, and then updates it at random.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "dejavm.h"

static uint64_t next(uint64_t *state) {
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return *state ^ *state >> 29;
}

int main(int argc, char **argv) {
    dejavm_assert(argc == 3, "usage: guest MIB STEPS");
    uint64_t count = strtoull(argv[1], NULL, 10) << 17, state = 1, sum = 0;
    uint64_t *words = malloc(count * sizeof *words);
    dejavm_assert(words, "the memory can be had");
    for (uint64_t i = 0; i < count; i++)
        words[i] = next(&state);
    for (uint64_t step = strtoull(argv[2], NULL, 10); step > 0; step--)
        sum += words[next(&state) % count]++;
    printf("%llu\n", (unsigned long long)sum);
    free(words);
    return 0;
}
