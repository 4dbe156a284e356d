// Prints the answers to requests that the release's program guest served otherwise than Linux does.
// Runs that it stored must go on getting those answers.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "modes.h"

#define SHOW(call) (errno = 0, show(#call, (long)(call)))

static volatile sig_atomic_t handled;

static void show(const char *call, long result) {
    printf("%s = %ld, errno %d\n", call, result, errno);
}

static void calls(void) {
    int ends[2];
    SHOW(syscall(SYS_epoll_create1, 0));
    SHOW(syscall(SYS_timerfd_create, CLOCK_MONOTONIC, 0));
    SHOW(syscall(1000));
    SHOW(pipe(ends));
    SHOW(sched_get_priority_max(SCHED_FIFO));
    SHOW(open("/proc/self/maps", O_RDONLY));
    SHOW(open("/dev/null", O_WRONLY));
    SHOW(open("/tmp/new", O_WRONLY | O_CREAT, 0600));
    SHOW(setrlimit(RLIMIT_NOFILE, &(struct rlimit){8, 8}));
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit = {0};
        SHOW(getrlimit(resource, &limit));
        SHOW(limit.rlim_cur);
    }
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int advice = 0; advice < 110; advice++)
        SHOW(madvise(page, 4096, advice));
    SHOW(__builtin_ia32_rdtsc());
}

static void count(int number) {
    handled += number;
}

static void *nap(void *unused) {
    SHOW(usleep(1000));
    return unused;
}

static void signals(void) {
    SHOW(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count}, NULL));
    SHOW(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, NULL));
    SHOW(alarm(1));
    SHOW(sleep(2));
    pthread_t thread;
    pthread_create(&thread, NULL, nap, NULL);
    SHOW(pthread_kill(thread, SIGURG));
    SHOW(pthread_join(thread, NULL));
    SHOW(raise(SIGUSR1));
    SHOW(handled);
}

static void fault(void) {
    SHOW(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = _exit}, NULL));
    volatile char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 1;
}

int main(int argc, char **argv) {
    static const struct mode modes[] = {MODE(calls), MODE(signals), MODE(fault), {0}};
    return run_mode(modes, argc, argv);
}
