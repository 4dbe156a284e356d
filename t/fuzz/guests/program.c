// A few hundred bytes that use every part of a program guest's state, round after round.
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum { ROUNDS = 4, PAGE = 4096 };

static inline __attribute__((always_inline)) long call(long number, long a, long b, long c,
                                                       long d) {
    register long r10 __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
}

static char bytes[512], stack[256];
static int futex;

static void use_files(void) {
    long directory = call(SYS_open, (long)"t", O_RDONLY, 0, 0); // if --with gives it
    call(SYS_getdents64, directory, (long)bytes, sizeof bytes, 0);
    call(SYS_getcwd, (long)bytes, sizeof bytes, 0, 0);
    call(SYS_fstat, directory, (long)bytes, 0, 0);
    call(SYS_write, 1, (long)bytes, call(SYS_read, 0, (long)bytes, 4, 0), 0);
}

static void use_memory(void) {
    long heap = call(SYS_brk, 0, 0, 0, 0);
    call(SYS_brk, heap + PAGE, 0, 0, 0);
    long mapping = call(SYS_mmap, 0, 2L * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS);
    call(SYS_mprotect, mapping, PAGE, PROT_READ | PROT_WRITE, 0);
    call(SYS_mremap, mapping, PAGE, 3L * PAGE, MREMAP_MAYMOVE);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name for the entry
_Noreturn void _start(void);

void _start(void) {
    static const struct timespec moment = {0, 1000};
    const long shared = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
    if (!call(SYS_clone, shared, (long)(stack + sizeof stack / 2), 0, 0))
        for (;;)
            call(SYS_futex, (long)&futex, FUTEX_WAIT, 0, 0);
    for (int round = 0; round < ROUNDS; round++) {
        use_files();
        use_memory();
        __asm__ volatile("rdtsc; cvtsi2sd %%eax, %%xmm0; fld1; fstp %%st" ::: "rax", "rdx", "xmm0");
        call(SYS_futex, (long)&futex, FUTEX_WAKE, 1, 0);
        call(SYS_nanosleep, (long)&moment, 0, 0, 0);
    }
    for (;;)
        call(SYS_exit_group, 0, 0, 0, 0);
}
