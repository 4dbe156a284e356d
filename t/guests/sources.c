// Prints a value from each source, or the few that its argument names, for the tests of --vary and
// of `dejavm why`. The tests find lines by their comments.
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

static long clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now); // reads the clock
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void print_random(void) {
    unsigned long call = 0, device = 0, halves[2] = {0};
    unsigned long long instruction = 0;
    const int file = open("/dev/urandom", O_RDONLY);
    const struct iovec pieces[] = {{&halves[0], 4}, {&halves[1], 4}};
    if (getrandom(&call, 8, 0) < 0 || read(file, &device, 8) < 0 || readv(file, pieces, 2) < 0)
        exit(2);
    __asm__ volatile("rdrand %0" : "=r"(instruction));
    printf("random.call %lx\nrandom.device %lx\nrandom.vector %lx\n", call, device, halves[1]);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the C library gives this address as a number
    printf("random.start %lx\nrandom.rdrand %llx\n", ((unsigned long *)getauxval(AT_RANDOM))[1],
           instruction);
}

static void print_listing(const char *path) {
    DIR *folder = opendir(path);
    printf("dirorder.names");
    for (struct dirent *entry; folder && (entry = readdir(folder));) // lists the folder
        printf(" %s", entry->d_name);
    printf("\n");
}

static void print_file_time(void) {
    struct stat status;
    if (stat("t/guests/sources.c", &status) == 0) // looks at the file
        printf("mtime.file %ld\n", status.st_mtime);
}

static void print_all(void) {
    int local;
    print_random();
    printf("aslr.stack %p\naslr.heap %p\n", (void *)&local, sbrk(0));
    printf("aslr.mapping %p\n", mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    printf("clock.date %ld\npid.own %d\n", time(NULL) / 3600, getpid());
    print_listing("t/guests");
    print_file_time();
}

static volatile long total;

static void *add(void *unused) {
    for (int i = 0; i < 1000000; i++)
        total++; // loses updates
    return unused;
}

static void race(void) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, add, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", total);
}

static void *print_letter(void *letter) {
    putchar(*(const char *)letter);
    return NULL;
}

static void print_letters(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, print_letter, &"abc"[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void print_id(void) {
    const int id = getpid(); // takes the id to print
    printf("%d\n", kill(getpid(), 0) ? -1 : id);
}

// A deadline is computed from the clock that the process is shown, and must pass on time.
static void wait_until_deadline(void) {
    const long began_ns = clock_ns(CLOCK_MONOTONIC), end_ns = clock_ns(CLOCK_REALTIME) + 2000000000;
    struct timespec deadline = {end_ns / 1000000000, end_ns % 1000000000};
    clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &deadline, NULL);
    const long waited_ns = clock_ns(CLOCK_MONOTONIC) - began_ns;
    printf("%ld %d\n", (waited_ns + 500000000) / 1000000000,
           deadline.tv_sec == end_ns / 1000000000);
}

static void print_second(void) {
    unsigned first = 0, second = 0;
    if (getrandom(&first, sizeof first, 0) < 0)
        exit(2);
    if (getrandom(&second, sizeof second, 0) < 0) // the second call
        exit(2);
    printf("%u\n", second);
}

static void print_later(void) {
    unsigned long value = 0;
    puts("ready");
    fflush(stdout);
    usleep(1000);
    printf("%lx\n", getrandom(&value, sizeof value, 0) > 0 ? value : 0);
}

int main(int count, char **arguments) {
    const char *mode = count > 1 ? arguments[1] : "";
    if (strcmp(mode, "second") == 0)
        print_second();
    else if (strcmp(mode, "later") == 0)
        print_later();
    else if (strcmp(mode, "start") == 0)
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the C library gives this address as a number
        printf("%lx\n", ((unsigned long *)getauxval(AT_RANDOM))[1]); // loads AT_RANDOM
    else if (strcmp(mode, "tsc") == 0)
        printf("%llu\n", __rdtsc()); // reads the counter
    else if (strcmp(mode, "address") == 0)
        printf("%p\n", (void *)&mode);
    else if (strcmp(mode, "race") == 0)
        race();
    else if (strcmp(mode, "deadline") == 0)
        wait_until_deadline();
    else if (strcmp(mode, "listing") == 0)
        print_listing("t/guests"), print_file_time();
    else if (strcmp(mode, "status") == 0)
        return getpid() > 1000; // asks for its id
    else if (strcmp(mode, "signal") == 0)
        print_id();
    else if (strcmp(mode, "letters") == 0)
        print_letters();
    else if (strcmp(mode, "both") == 0)
        puts(time(NULL) > 1600000000 && getpid() > 1000 ? "both" : "not both");
    else if (strcmp(mode, "duration") == 0)
        // NOLINTNEXTLINE(misc-redundant-expression): the clock moves
        printf("%ld\n", (clock_ns(CLOCK_MONOTONIC) - clock_ns(CLOCK_MONOTONIC)) / 100000);
    else if (strcmp(mode, "nanoseconds") == 0)
        printf("%ld\n", clock_ns(CLOCK_REALTIME));
    else
        print_all();
    return 0;
}
