// Does what a script writes into `order`; see t/lib/puppet.lua.
#include <errno.h>
#include <unistd.h>

#include "dejavm.h"

enum { CALL, LOAD, FILL, JUMP, PAGE_WORDS = 512 };

volatile long order[8], result;
_Alignas(4096) char buffer[4096];

static long fill(volatile long *word, long value, long pages, long step) {
    long sum = 0;
    for (long page = 0; page < pages; page++, word += PAGE_WORDS) {
        sum += *word;
        *word = value + page * step;
    }
    return sum;
}

static long obey(void) {
    union {
        long number;
        volatile long *word;
        long (*function)(void);
    } first = {order[1]};
    if (order[0] == LOAD)
        return *first.word;
    if (order[0] == FILL)
        return fill(first.word, order[2], order[3], order[4]);
    if (order[0] == JUMP)
        return first.function();
    long value = syscall(first.number, order[2], order[3], order[4], order[5], order[6], order[7]);
    return value == -1 ? -errno : value;
}

int main(void) {
    for (;;) {
        dejavm_mark("idle");
        result = obey();
    }
}
