// Changes its address space in every way, and prints sums that depend on each step.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096L

static _Alignas(PAGE) char clean[2 * PAGE];

static void show(const char *step, const char *bytes, long size) {
    unsigned long sum = 0;
    for (long i = 0; i < size; i++)
        sum = sum * 31 + (unsigned char)bytes[i];
    printf("%s %lx\n", step, sum);
    fflush(stdout);
}

static char *map(char *address, long pages) {
    return mmap(address, pages * PAGE, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
}

int main(int argc, char **argv) {
    char *area = map(NULL, 8);
    memset(area, 1, 8 * PAGE);
    munmap(area + 2 * PAGE, 2 * PAGE);
    map(area + 2 * PAGE, 2)[5] = 2;
    show("munmap", area, 8 * PAGE);

    mprotect(area, 4 * PAGE, PROT_NONE);
    area[4 * PAGE] = 3;
    mprotect(area, 4 * PAGE, PROT_READ);
    show("read-only", area, 8 * PAGE);
    mprotect(area, 4 * PAGE, PROT_READ | PROT_WRITE);
    area[0] = 4;
    madvise(area + PAGE, PAGE, MADV_DONTNEED);
    show("madvise", area, 8 * PAGE);

    char *moved = mremap(area, 6 * PAGE, 600 * PAGE, MREMAP_MAYMOVE);
    moved[599 * PAGE] = 5;
    show("mremap", moved, 600 * PAGE);
    show("left behind", map(area, 6), 8 * PAGE);

    char *heap = sbrk(4 * PAGE);
    memset(heap, 6, 4 * PAGE);
    sbrk(-3 * PAGE);
    sbrk(3 * PAGE);
    show("brk", heap + 2 * PAGE, 2 * PAGE);

    show("read", clean, read(STDIN_FILENO, clean + 100, PAGE) + 100);
    int file = argc > 1 ? open(argv[1], O_RDONLY) : -1;
    char *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    copy[1] = 7;
    show("file", copy, PAGE);
    return 0;
}
