// A program for the tests of probes. They find lines by their comments.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PAGE_WORDS = 512 };

long counter;
const char constant[] = "constant";
// The program touches neither of these, so Linux does not page their middles in.
long zeros[64 * PAGE_WORDS], preset[64 * PAGE_WORDS] = {[32 * PAGE_WORDS] = 77};

// It executes 2 * RDI + 1 instructions.
void spin(long rounds);
__asm__(".text\n.globl spin\n.type spin, @function\n"
        "spin: .cfi_startproc; dec %rdi; jnz spin; ret; .cfi_endproc\n.size spin, . - spin");

// NOLINTNEXTLINE(clang-diagnostic-unknown-attributes): gcc knows it
__attribute__((noipa)) void step(long number) {
    spin(1000);
    counter += number;
}

// Prints what each call has returned, and whether it has kept its arguments.
static void write_four(int file) {
    for (int i = 0; i < 3; i++)
        printf("%zd ", write(file, "abcd", 4));
    struct iovec pieces[] = {{"ab", 2}, {"cdef", 4}, {"gh", 2}};
    const ssize_t written = writev(file, pieces, 3);
    printf("%zd %zu\n", written, pieces[1].iov_len);
}

int main(int count, char **arguments) {
    if (count > 1 && strcmp(arguments[1], "constant") == 0) {
        const char *volatile text = constant;
        return !realpath("/", NULL) || puts(text) < 0;
    }
    if (count > 1) {
        for (int i = 1; i < count; i++)
            write_four(open(arguments[i], O_WRONLY));
        return 0;
    }
    for (long i = 1; i <= 4; i++)
        step(i); // calls step
    char *volatile block = malloc(12345);
    printf("%ld %ld %s\n", counter, zeros[32L * PAGE_WORDS], block ? "allocated" : "no memory");
    return 0;
}
