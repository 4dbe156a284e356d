// Small programs whose output is the same on every Linux, for t/vmm/native.t to compare with the
// host's. Some are served without a kernel, and the others each need one for another reason.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "modes.h"

#define SHOW(expression) (errno = 0, show(#expression, (long)(expression)))

enum { PAGE = 4096 };

static char **arguments;
static volatile sig_atomic_t handled;
static atomic_int turn;
static pthread_mutex_t mutex;
static sigjmp_buf recovery;

static void show(const char *expression, long value) {
    printf("%s = %ld, errno %d\n", expression, value, value < 0 ? errno : 0);
}

static pthread_t start(void *(*function)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    return thread;
}

static void note_signal(int number) {
    handled = number;
}

static void *sleep_for_ever(void *unused) {
    while (sleep(1000) == 0)
        continue;
    return unused;
}

static char *map_page(int flags, int file) {
    return mmap(NULL, PAGE, PROT_READ | PROT_WRITE, flags, file, 0);
}

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// These need no kernel.

static void *take_odd_turns(void *unused) {
    for (int own = 1; own < 20; own += 2, turn++)
        while (turn != own)
            continue;
    return unused;
}

static void spin(void) {
    pthread_t other = start(take_odd_turns);
    for (int own = 0; own < 20; own += 2, turn++)
        while (turn != own)
            continue;
    SHOW(pthread_join(other, NULL));
}

static void *set_after_nap(void *unused) {
    usleep(5000);
    turn = 1;
    return unused;
}

static void spin_on_sleeper(void) {
    start(set_after_nap);
    while (!turn)
        continue;
    SHOW(turn);
}

static void calibrate(void) {
    for (long rounds = 1000;; rounds *= 2) {
        const double began = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
        for (volatile long i = 0; i < rounds; i++)
            continue;
        if (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - began > 0.002)
            break;
    }
    puts("computing takes time");
}

__attribute__((noinline)) static void read_counter(void) {
    __asm__ volatile("rdtsc" : : : "rax", "rdx");
}

static void own_code(void) {
    read_counter();
    SHOW(memmem((const void *)read_counter, 16, "\x0f\x31", 2) != NULL);
}

static void masks(void) {
    umask(027);
    SHOW(umask(077));
    SHOW(umask(0));
}

static void advice(void) {
    char *page = map_page(MAP_PRIVATE | MAP_ANONYMOUS, -1);
    *page = 7;
    SHOW(madvise(page, PAGE, -1));
    SHOW(madvise(page, PAGE, 77));
    SHOW(madvise(page, PAGE, MADV_DONTNEED));
    SHOW(*page);
}

static void signal_stack(void) {
    static char room[1 << 16];
    stack_t stack = {.ss_sp = room, .ss_size = sizeof room}, old;
    SHOW(sigaltstack(&stack, &old));
    SHOW(old.ss_flags);
    SHOW(sigaltstack(NULL, &old));
    SHOW(old.ss_sp == room && old.ss_size == sizeof room && old.ss_flags == 0);
}

static void named_file(void) {
    struct statx status;
    const int file = open(arguments[2], O_RDONLY);
    SHOW(statx(AT_FDCWD, arguments[2], 0, STATX_SIZE, &status));
    SHOW(status.stx_size);
    SHOW(fcntl(file, F_GETFL));
    SHOW(posix_fadvise(STDIN_FILENO, 0, 0, POSIX_FADV_SEQUENTIAL));
    SHOW(faccessat(AT_FDCWD, arguments[2], R_OK, AT_EACCESS));
    SHOW(open("/no/such/file", O_RDONLY));
    SHOW(sendfile(STDOUT_FILENO, file, NULL, 5));
    SHOW(lseek(file, 0, SEEK_CUR));
}

static void facts(void) {
    struct stat status;
    SHOW(stat("/", &status) == 0 && status.st_size > 0);
    SHOW(stat("/dev/null", &status) == 0 && status.st_rdev == makedev(1, 3));
    SHOW(sysconf(_SC_NPROCESSORS_ONLN) > 0);
}

static void copy_input(void) {
    for (int byte; (byte = getchar()) != EOF;)
        putchar(byte);
}

// These need one.

static void forks(void) {
    int status;
    if (fork() == 0)
        _exit(3);
    SHOW(wait(&status) > 0);
    SHOW(WEXITSTATUS(status));
}

static void executes(void) {
    execl("/proc/self/exe", arguments[0], "masks", NULL);
}

static void pipes(void) {
    int ends[2];
    char byte;
    SHOW(pipe(ends));
    SHOW(write(ends[1], "x", 1));
    SHOW(read(ends[0], &byte, 1));
}

static void sockets(void) {
    int ends[2];
    SHOW(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    SHOW(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 1));
}

static void temporary_file(void) {
    char name[] = "/tmp/native-XXXXXX";
    SHOW(access("/tmp", W_OK));
    SHOW(write(mkstemp(name), "abc", 3));
    SHOW(unlink(name));
}

static void own_path(void) {
    char path[PAGE] = "";
    SHOW(readlink("/proc/self/exe", path, sizeof path) > 0);
    puts(basename(path));
}

static void own_file(void) {
    char *page = map_page(MAP_PRIVATE, open(arguments[0], O_RDONLY));
    page[1] = 'x';
    SHOW(madvise(page, PAGE, MADV_DONTNEED));
    SHOW(page[1]);
}

static void own_stack(void) {
    pthread_attr_t attributes;
    SHOW(pthread_getattr_np(pthread_self(), &attributes));
}

static void devices(void) {
    DIR *directory = opendir("/dev");
    for (const struct dirent *entry; (entry = readdir(directory));)
        turn += strcmp(entry->d_name, "full") == 0;
    SHOW(turn);
}

static void shared_memory(void) {
    char *page = map_page(MAP_SHARED | MAP_ANONYMOUS, -1);
    *page = 7;
    SHOW(madvise(page, PAGE, MADV_DONTNEED));
    SHOW(*page);
}

static void read_only_share(void) {
    void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, open("/etc/passwd", O_RDONLY), 0);
    SHOW(mprotect(page, 1, PROT_READ | PROT_WRITE));
}

static void seeks_devices(void) {
    SHOW(lseek(open("/dev/urandom", O_RDONLY), 8, SEEK_CUR));
    SHOW(lseek(open("/dev/null", O_RDONLY), 8, SEEK_SET));
    SHOW(lseek(open("/dev/zero", O_RDONLY), 0, SEEK_END));
}

static void system_folders(void) {
    SHOW(access("/var/tmp", F_OK));
    SHOW(access("/lib", F_OK));
}

static void reserves(void) {
    SHOW(mmap(NULL, 1L << 40, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
              -1, 0) != MAP_FAILED);
}

static void raises(void) {
    signal(SIGWINCH, note_signal);
    raise(SIGWINCH);
    SHOW(handled);
}

static void timer(void) {
    signal(SIGALRM, note_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {.tv_usec = 2000}}, NULL);
    while (!handled)
        continue;
    SHOW(handled);
}

static void recover(int number) {
    siglongjmp(recovery, number);
}

static void faults(void) {
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1))
        *(volatile char *)mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    puts("recovered");
}

static void cancels(void) {
    void *result;
    pthread_t thread = start(sleep_for_ever);
    usleep(1000);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    SHOW(result == PTHREAD_CANCELED);
}

static void kills_other_thread(void) {
    sigset_t set;
    start(sleep_for_ever);
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGTERM);
    sleep(2);
    puts("survived");
}

static void *lock(void *unused) {
    pthread_mutex_lock(&mutex);
    return unused;
}

static void robust(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &attributes);
    pthread_join(start(lock), NULL);
    SHOW(pthread_mutex_lock(&mutex) == EOWNERDEAD);
}

static void inherits_priority(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    SHOW(pthread_mutex_init(&mutex, &attributes));
}

static void *compute(void *unused) {
    for (volatile long i = 0; i < 10000000; i++)
        continue;
    return unused;
}

static void thread_time(void) {
    pthread_join(start(compute), NULL);
    SHOW(seconds_on(CLOCK_THREAD_CPUTIME_ID) < seconds_on(CLOCK_PROCESS_CPUTIME_ID) / 2);
}

static void limits(void) {
    SHOW(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}));
    SHOW(open("/dev/null", O_RDONLY));
}

static void usage(void) {
    struct rusage used;
    SHOW(getrusage(RUSAGE_SELF, &used) == 0 && used.ru_maxrss > 0);
}

static void privileges(void) {
    SHOW(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    SHOW(sched_get_priority_max(SCHED_FIFO));
}

static void short_x87_state(void) {
    unsigned short state[7];
    __asm__ volatile("fnstenvs %0" : "=m"(state));
    SHOW(state[0]);
}

static void polls_input(void) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    for (char byte; poll(&input, 1, -1) == 1 && input.revents & POLLIN;)
        turn += read(STDIN_FILENO, &byte, 1) == 1 ? 1 : 1000;
    SHOW(turn);
}

static void reads_then_forks(void) {
    char line[80];
    printf("first: %s", fgets(line, sizeof line, stdin));
    fprintf(stderr, "between\n");
    forks();
    copy_input();
}

int main(int argc, char **argv) {
    static const struct mode modes[] = {MODE(spin),
                                        MODE(spin_on_sleeper),
                                        MODE(calibrate),
                                        MODE(own_code),
                                        MODE(masks),
                                        MODE(advice),
                                        MODE(signal_stack),
                                        MODE(named_file),
                                        MODE(facts),
                                        MODE(copy_input),
                                        MODE(forks),
                                        MODE(executes),
                                        MODE(pipes),
                                        MODE(sockets),
                                        MODE(temporary_file),
                                        MODE(own_path),
                                        MODE(own_file),
                                        MODE(own_stack),
                                        MODE(devices),
                                        MODE(shared_memory),
                                        MODE(read_only_share),
                                        MODE(system_folders),
                                        MODE(seeks_devices),
                                        MODE(reserves),
                                        MODE(raises),
                                        MODE(timer),
                                        MODE(faults),
                                        MODE(cancels),
                                        MODE(kills_other_thread),
                                        MODE(robust),
                                        MODE(inherits_priority),
                                        MODE(thread_time),
                                        MODE(limits),
                                        MODE(usage),
                                        MODE(privileges),
                                        MODE(short_x87_state),
                                        MODE(polls_input),
                                        MODE(reads_then_forks),
                                        {0}};
    arguments = argv;
    return run_mode(modes, argc, argv);
}
