// Three dining philosophers who each take the left fork first. Some seeds deadlock them.
#include "dejavm.h"

#include <pthread.h>
#include <sched.h>

enum { SEATS = 3, MEALS = 4 };

static pthread_mutex_t forks[SEATS];
static int meals_eaten[SEATS];

static void *dine(void *meals) {
    long seat = (int *)meals - meals_eaten;
    for (int meal = 0; meal < MEALS; meal++) {
        pthread_mutex_lock(&forks[seat]);
        sched_yield(); // reaching for the other fork
        pthread_mutex_lock(&forks[(seat + 1) % SEATS]);
        meals_eaten[seat]++;
        pthread_mutex_unlock(&forks[(seat + 1) % SEATS]);
        pthread_mutex_unlock(&forks[seat]);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[SEATS];
    for (int seat = 0; seat < SEATS; seat++)
        pthread_mutex_init(&forks[seat], NULL);
    for (int seat = 0; seat < SEATS; seat++)
        pthread_create(&threads[seat], NULL, dine, &meals_eaten[seat]);
    for (int seat = 0; seat < SEATS; seat++) {
        pthread_join(threads[seat], NULL);
        dejavm_assert(meals_eaten[seat] == MEALS, "everyone eats");
    }
    puts("everyone ate");
    return 0;
}
