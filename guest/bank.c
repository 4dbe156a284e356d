// A bank with a race. Usage: bank [TELLERS]
//
// Each teller makes deposits of 10. Most are made under the lock, but the express counter skips it,
// and a deposit is lost if another teller gets in while its receipt is written. Some seeds find
// that and most do not.
#include "dejavm.h"

#include <pthread.h>
#include <sched.h>

enum { MAX_TELLERS = 64, DEPOSITS = 40, AMOUNT = 10, OPENING_BALANCE = 1000, EXPRESS_ODDS = 800 };

long balance = OPENING_BALANCE;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void deposit(void) {
    long before = balance;
    sched_yield(); // writing the receipt
    balance = before + AMOUNT;
}

static void *teller(void *name) {
    for (int i = 0; i < DEPOSITS; i++) {
        if (dejavm_random() % EXPRESS_ODDS == 0) {
            deposit();
        } else {
            pthread_mutex_lock(&lock);
            deposit();
            pthread_mutex_unlock(&lock);
        }
    }
    printf("teller %d leaves at %ld\n", *(int *)name, balance);
    return NULL;
}

int main(int argc, char **argv) {
    long tellers = argc > 1 ? strtol(argv[1], NULL, 10) : 4;
    if (tellers < 1 || tellers > MAX_TELLERS) {
        fprintf(stderr, "bank: there can be 1 to %d tellers\n", MAX_TELLERS);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    dejavm_mark("open");

    pthread_t threads[MAX_TELLERS];
    int names[MAX_TELLERS];
    for (int i = 0; i < tellers; i++) {
        names[i] = i + 1;
        pthread_create(&threads[i], NULL, teller, &names[i]);
    }
    for (int i = 0; i < tellers; i++)
        pthread_join(threads[i], NULL);
    dejavm_mark("closed");

    long expected = OPENING_BALANCE + tellers * DEPOSITS * AMOUNT;
    printf("balance %ld, expected %ld\n", balance, expected);
    return balance == expected ? 0 : 1;
}
