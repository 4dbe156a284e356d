// Threads that meet without a system call, so that only preemption can interleave them.
#include <pthread.h>

#include "dejavm.h"
#include "modes.h"

enum { INCREMENTS = 20000, TURNS = 20 };

static volatile long total;

static void run_two(void *(*work)(void *)) {
    static long parities[] = {0, 1};
    pthread_t other;
    pthread_create(&other, NULL, work, &parities[1]);
    dejavm_mark("started");
    work(&parities[0]);
    pthread_join(other, NULL);
    printf("%ld\n", total);
}

static void *add_racily(void *unused) {
    for (int i = 0; i < INCREMENTS; i++)
        total++;
    return unused;
}

static void *add_atomically(void *unused) {
    for (int i = 0; i < INCREMENTS; i++)
        __atomic_add_fetch(&total, 1, __ATOMIC_SEQ_CST);
    return unused;
}

static void *take_turns(void *parity) {
    for (int i = 0; i < TURNS; i++) {
        while (total % 2 != *(long *)parity)
            continue;
        total++;
    }
    return NULL;
}

static void racy(void) {
    run_two(add_racily);
}

static void atomic(void) {
    run_two(add_atomically);
}

static void spinning(void) {
    run_two(take_turns);
}

int main(int argc, char **argv) {
    static const struct mode modes[] = {MODE(racy), MODE(atomic), MODE(spinning), {0}};
    return run_mode(modes, argc, argv);
}
