// Programs that need a kernel only after they have done something that the user can see.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "dejavm.h"
#include "modes.h"

static volatile long counter;

static void need_kernel(void) {
    int ends[2];
    printf("pipe %d\n", pipe(ends));
}

// For longer than DejaVM holds output back: each call takes 10 microseconds.
static void stay_busy(void) {
    for (int i = 0; i < 110000; i++)
        getppid();
}

static void early(void) {
    printf("process %d\n", getpid());
    need_kernel();
    printf("process %d\n", getpid());
}

static void late(void) {
    puts("before");
    fputs("complaint\n", stderr);
    stay_busy();
    need_kernel();
}

static void late_and_unlike(void) {
    printf("user %4d\n", getuid());
    stay_busy();
    need_kernel();
}

static void fails_early(void) {
    printf("user %4d\n", getuid());
    dejavm_always(0, "it holds");
    need_kernel();
}

static void endless(void) {
    puts("started");
    for (char byte; read(STDIN_FILENO, &byte, 1) >= 0;)
        continue;
}

static void after_input(void) {
    static char bytes[1 << 16];
    long total = 0;
    for (long size; (size = read(STDIN_FILENO, bytes, sizeof bytes)) > 0;)
        total += size;
    need_kernel();
    printf("%ld bytes\n", total);
}

static void *add(void *unused) {
    for (int i = 0; i < 100000; i++)
        counter = counter + 1;
    return unused;
}

static void race(void) {
    pthread_t other;
    pthread_create(&other, NULL, add, NULL);
    add(NULL);
    pthread_join(other, NULL);
    printf("%ld\n", counter);
}

int main(int argc, char **argv) {
    static const struct mode modes[] = {MODE(early),
                                        MODE(late),
                                        MODE(late_and_unlike),
                                        MODE(fails_early),
                                        MODE(endless),
                                        MODE(after_input),
                                        MODE(race),
                                        {0}};
    return run_mode(modes, argc, argv);
}
