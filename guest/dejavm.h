// The DejaVM guest SDK: copy this header, include it, link nothing.
//
// A program that uses it also runs natively: marks then do nothing, random numbers come from the
// kernel, and a failed assertion prints its message and aborts.
#ifndef DEJAVM_H
#define DEJAVM_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

// A system call that Linux does not have, and its operations.
enum { DEJAVM_SYSCALL = 0xde7a, DEJAVM_MARK = 1, DEJAVM_FAIL = 2, DEJAVM_RANDOM = 3 };

// Inlined always, so that a failed assertion is reported in the function that made it.
__attribute__((always_inline, artificial)) static inline long dejavm_call(long number, long first,
                                                                          long second) {
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(0L)
                     : "rcx", "r11", "memory");
    return number;
}

// A place where a script can stop: vm:run{ mark = name }. Names have at most 255 bytes.
static inline void dejavm_mark(const char *name) {
    dejavm_call(DEJAVM_SYSCALL, DEJAVM_MARK, (long)name);
}

// A number from the machine's seed, in a stream that nothing else draws from.
static inline uint64_t dejavm_random(void) {
    uint64_t value = 0;
    if (dejavm_call(DEJAVM_SYSCALL, DEJAVM_RANDOM, (long)&value) < 0)
        dejavm_call(SYS_getrandom, (long)&value, sizeof value);
    return value;
}

// Unless `condition` holds, ends the run as a crash (SIGABRT) that carries `message`.
#define dejavm_assert(condition, message) \
    do { \
        if (!(condition)) { \
            const char *dejavm_message = (message); \
            dejavm_call(DEJAVM_SYSCALL, DEJAVM_FAIL, (long)dejavm_message); \
            fprintf(stderr, "assertion failed: %s\n", dejavm_message); \
            abort(); \
        } \
    } while (0)

#endif
