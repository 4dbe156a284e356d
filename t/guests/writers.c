// writers: between the marks "before" and "after", known writers change known numbers of pages.
// With an argument, it also has a child and writes a file, and so needs Linux.
#include "dejavm.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PAGE = 4096, MAPPED = 300, HEAP = 20, STACK = 30, CHILD = 200, FILED = 100, REWRITTEN = 50 };

static char *map(size_t pages) {
    return mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void stamp(volatile char *start, size_t pages, int kind) {
    for (size_t i = 0; i < pages; i++)
        *(volatile long *)(start + i * PAGE) = (long)kind << 32 | (long)i;
}

static void serve_as_child(int requests, int replies) {
    char byte;
    prctl(PR_SET_NAME, "child");
    while (read(requests, &byte, 1) == 1) {
        stamp(map(CHILD), CHILD, 4);
        (void)!write(replies, &byte, 1);
    }
    _exit(0);
}

char *mapped;

int main(int argc, char **argv) {
    (void)argv;
    int requests[2] = {-1, -1}, replies[2] = {-1, -1};
    if (argc > 1 && pipe(requests) == 0 && pipe(replies) == 0 && fork() == 0)
        serve_as_child(requests[0], replies[1]);
    char stack[STACK * PAGE], *heap = malloc((size_t)HEAP * PAGE), *same = map(REWRITTEN), byte = 0;
    mapped = map(MAPPED);
    stamp(same, REWRITTEN, 5);
    dejavm_mark("before");
    stamp(mapped, MAPPED, 1);
    stamp(heap, HEAP, 2);
    stamp(stack, STACK, 3);
    stamp(same, REWRITTEN, 5);
    if (argc > 1) {
        const int file = open("/tmp/written", O_CREAT | O_WRONLY, 0600);
        dejavm_assert(write(file, mapped + 1, (size_t)FILED * PAGE) > 0, "the file is written");
        dejavm_assert(write(requests[1], &byte, 1) == 1 && read(replies[0], &byte, 1) == 1,
                      "the child answers");
    }
    dejavm_mark("after");
    free(heap);
    return 0;
}
