// Children and fatal signals for a debugger to follow. With an argument, the program ends in the
// way that it names. Without one, it makes children that do.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

static const int constant = 1;
static volatile int zero;
static volatile double half = 0.5;
static int *volatile nowhere = (int *)0x18;

static int end_by(const char *way) {
    if (strcmp(way, "unmapped") == 0)
        *nowhere = 1; // writes nowhere
    else if (strcmp(way, "protected") == 0)
        *(volatile int *)&constant = 2;
    else if (strcmp(way, "division") == 0)
        zero = 7 / zero;
    else if (strcmp(way, "illegal") == 0)
        __builtin_trap();
    else if (strcmp(way, "privileged") == 0)
        __asm__ volatile("hlt");
    else if (strcmp(way, "abort") == 0)
        abort();
    else if (strcmp(way, "term") == 0)
        kill(getpid(), SIGTERM);
    else if (strcmp(way, "float") == 0)
        _MM_SET_EXCEPTION_MASK(_MM_MASK_MASK & ~_MM_MASK_DIV_ZERO);
    half /= zero;
    return write(STDOUT_FILENO, "bye\n", 4) == 4 ? 7 : 1;
}

static void reap(pid_t child) {
    printf("child %d\n", child); // in parent
    fflush(stdout);
    waitpid(child, NULL, 0);
}

int main(int count, char **arguments) {
    if (count > 1)
        return end_by(arguments[1]);
    unsetenv("PATH"); // This moves the end of the environment, which the auxiliary vector follows.
    pid_t child = fork();
    if (!child)
        return end_by("unmapped");
    reap(child);
    child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): it is what is tested
    if (!child) {
        execl(arguments[0], arguments[0], "exit", NULL);
        _exit(1);
    }
    reap(child);
    return 3;
}
