// Threads and the ways in which they wait.
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "dejavm.h"
#include "modes.h"

enum { WORKERS = 3, ITEMS = 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static volatile int flag, slot, total;

static void run_workers(void *(*work)(void *)) {
    static char names[] = "abc";
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&threads[i], NULL, work, &names[i]);
    dejavm_mark("started");
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
}

static void *write_name(void *name) {
    for (int i = 0; i < 8; i++)
        if (write(STDOUT_FILENO, name, 1) != 1)
            abort();
    return NULL;
}

static void interleave(void) {
    run_workers(write_name);
}

// Worker a hands 1 to ITEMS to the others through one slot, and then -1.
static void *hand_over(void *name) {
    int produces = *(char *)name == 'a';
    pthread_mutex_lock(&lock);
    for (int item = 1; slot >= 0;) {
        if (produces != (slot == 0)) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        total += slot;
        slot = !produces ? 0 : item <= ITEMS ? item++ : -1;
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void condition(void) {
    run_workers(hand_over);
    printf("total %d\n", total);
}

static long seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static void timeouts(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 3600;
    pthread_mutex_lock(&lock);
    int problem = pthread_cond_timedwait(&changed, &lock, &deadline);
    printf("condition %d at %ld\n", problem == ETIMEDOUT, seconds());
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    deadline.tv_sec += 60;
    problem = sem_timedwait(&semaphore, &deadline) ? errno : 0;
    printf("semaphore %d at %ld\n", problem == ETIMEDOUT, seconds());
}

static void *sleep_by_name(void *name) {
    sleep(100 * ('d' - *(char *)name));
    printf("%c %ld\n", *(char *)name, seconds());
    return NULL;
}

static void sleepers(void) {
    run_workers(sleep_by_name);
}

static void *take_lock(void *unused) {
    pthread_mutex_lock(&lock);
    return unused;
}

static void deadlock(void) {
    pthread_mutex_lock(&lock);
    run_workers(take_lock);
}

static void *spin_or_release(void *name) {
    if (*(char *)name == 'a') {
        sleep(1);
        flag = 1;
    }
    while (!flag)
        continue;
    return NULL;
}

static void spin(void) {
    run_workers(spin_or_release);
}

static void *count_one(void *unused) {
    total++;
    return unused;
}

// More threads than may live at once.
static void detached(void) {
    for (int i = 1; i <= 1100; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, count_one, NULL) || pthread_detach(thread))
            abort();
        while (total < i)
            sched_yield();
    }
    printf("total %d\n", total);
}

static void main_leaves(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, sleep_by_name, "c");
    pthread_exit(NULL);
}

int main(int argc, char **argv) {
    static const struct mode modes[] = {MODE(interleave), MODE(condition),   MODE(timeouts),
                                        MODE(sleepers),   MODE(deadlock),    MODE(spin),
                                        MODE(detached),   MODE(main_leaves), {0}};
    return run_mode(modes, argc, argv);
}
