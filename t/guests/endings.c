// Ways for a program to end badly, or never.
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dejavm.h"
#include "modes.h"

static int *volatile nowhere = (int *)0x1234;
static volatile int zero;

static void wild_write(void) {
    *nowhere = 1;
}

static void wild_jump(void) {
    ((void (*)(void))nowhere)();
}

static void kernel_read(void) {
    __asm__ volatile("movabs 0xffffffffffe00000, %%eax" : : : "rax");
}

static void divide(void) {
    zero = 7 / zero;
}

static void illegal(void) {
    __asm__ volatile("ud2");
}

static void privileged(void) {
    __asm__ volatile("hlt");
}

static void breakpoint(void) {
    __asm__ volatile("int3");
}

static void overflow(void) {
    __asm__ volatile("1: call 1b");
}

static void aborts(void) {
    abort();
}

static void asserts(void) {
    dejavm_assert(zero, "zero is not one");
}

static void unsupported(void) {
    for (int i = 0; i < 3; i++)
        printf("%d\n", syscall(SYS_socket, 0, 0, 0) == -1 && errno == ENOSYS);
}

static void endless(void) {
    __asm__ volatile("1: jmp 1b");
}

static void endless_calls(void) {
    for (;;)
        sleep(1);
}

// Few instructions, of which each takes long.
static void endless_fills(void) {
    static char block[16 << 20];
    for (write(1, "y\ny\n", 4);;) {
        void *to = block;
        size_t count = sizeof block;
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(1) : "memory");
    }
}

// One instruction, which takes minutes.
static void endless_scan(void) {
    size_t count = (size_t)64 << 30;
    void *from = mmap(NULL, count, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    write(1, "y\ny\n", 4);
    __asm__ volatile("repne scasb" : "+D"(from), "+c"(count) : "a"(1) : "memory", "cc");
}

int main(int argc, char **argv) {
    static const struct mode modes[] = {
        MODE(wild_write),    MODE(wild_jump),     MODE(kernel_read),  MODE(divide),
        MODE(illegal),       MODE(privileged),    MODE(breakpoint),   MODE(overflow),
        MODE(aborts),        MODE(asserts),       MODE(unsupported),  MODE(endless),
        MODE(endless_calls), MODE(endless_fills), MODE(endless_scan), {0}};
    return run_mode(modes, argc, argv);
}
