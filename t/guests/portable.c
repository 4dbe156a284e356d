// A little of everything that a C library does. It prints the same natively.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local int local = 7;

static void *worker(void *sum) {
    local += 35;
    *(int *)sum = local;
    return NULL;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        printf("argument [%s]\n", argv[i]);
    printf("variable %s\n", getenv("GREETING") ? getenv("GREETING") : "unset");
    size_t size = 0;
    char *text = NULL;
    for (char piece[1000]; fgets(piece, sizeof piece, stdin); size += strlen(piece)) {
        char *larger = realloc(text, size + sizeof piece);
        if (!larger)
            abort();
        text = larger;
        memcpy(text + size, piece, strlen(piece) + 1);
    }
    printf("input %zu, ends %s", size, size > 6 ? text + size - 6 : "early\n");
    free(text);
    int sum = 0;
    pthread_t thread;
    pthread_create(&thread, NULL, worker, &sum);
    pthread_join(thread, NULL);
    printf("locals %d %d, %.10f %.15Lf\n", local, sum, argc / 7.0, argc / 9.0L);
    fputs("to stderr\n", stderr);
    return 3;
}
