// filler MIB: fills that much memory, rewrites all of it some time later, and ends.
// With a second argument it first copies a line of input.
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    const size_t count = strtoull(argc > 1 ? argv[1] : "1", NULL, 10) << 17;
    volatile size_t *words = malloc(count * sizeof *words);
    for (size_t round = 1; round <= 3; round++) {
        for (size_t i = 0; i < count; i += 512)
            words[i] = i + round;
        for (volatile int i = 0; i < 2000000; i++)
            continue;
    }
    char line[80] = "";
    printf("%zu %s", words[512], argc > 2 && fgets(line, sizeof line, stdin) ? line : "nothing\n");
    return 0; // NOLINT(clang-analyzer-unix.Malloc): it is to be in the last state.
}
