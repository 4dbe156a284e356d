// Fails only if ten draws in a row each come out right, which one run in a million does. Every
// level has a branch of its own, so a guided search can climb them one at a time. The long start-up
// must not keep it from telling them apart.
#include "dejavm.h"

#include <pthread.h>

enum { LEVELS = 10, ODDS = 4, START_UP_ROUNDS = 200000, LEVEL_ROUNDS = 300 };

static volatile int level;

static void compute(unsigned rounds) {
    for (unsigned i = 0; i < rounds; i++)
        __asm__ volatile("");
}

static void *climb(void *nothing) {
#pragma GCC unroll 10
    for (int i = 0; i < LEVELS; i++) {
        compute(LEVEL_ROUNDS);
        if (level == i && dejavm_random() % ODDS == 0)
            level = i + 1;
    }
    return nothing;
}

int main(void) {
    compute(START_UP_ROUNDS);
    pthread_t thread;
    pthread_create(&thread, NULL, climb, NULL);
    pthread_join(thread, NULL);
    if (level < LEVELS)
        return 0;
    puts("the top was reached");
    return 1;
}
