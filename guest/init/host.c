#include "dejavm.h"
#include "init.h"

#include <errno.h>
#include <string.h>

long hypercall(enum init_call call, long first, long second, long third) {
    long result = DEJAVM_SYSCALL;
    register long r10 __asm__("r10") = third;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"((long)call), "S"(first), "d"(second), "r"(r10)
                     : "rcx", "r11", "memory");
    return result;
}

long must(long result, const char *action, const char *subject) {
    if (result >= 0)
        return result;
    char text[256];
    snprintf(text, sizeof text, "cannot %s %s: %s", action, subject, strerror(errno));
    hypercall(INIT_ERROR, (long)text, 0, 0);
    fprintf(stderr, "init: %s\n", text);
    exit(EXIT_FAILURE);
}
