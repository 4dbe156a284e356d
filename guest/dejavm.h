// The DejaVM guest SDK: copy this header, include it, link nothing.
//
// A program that uses it also runs natively: marks, properties and events then do nothing, random
// numbers come from the kernel, and a failed dejavm_assert prints its message and aborts.
#ifndef DEJAVM_H
#define DEJAVM_H

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

// A system call that Linux does not have, and its operations.
enum { DEJAVM_SYSCALL = 0xde7a };
enum { DEJAVM_MARK = 1, DEJAVM_FAIL, DEJAVM_RANDOM, DEJAVM_REPORT, DEJAVM_REPORT_JSON };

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

// Properties, which never end the run: vm:properties(). The name is a string literal. A literal
// format and its arguments may follow, as for printf; they give the details, and are evaluated only
// when the site reports, which is at its first pass and its first failure.
#define dejavm_always(condition, name, ...) DEJAVM_CHECK("always", condition, name, __VA_ARGS__)
#define dejavm_sometimes(condition, name, ...) \
    DEJAVM_CHECK("sometimes", condition, name, __VA_ARGS__)
#define dejavm_reachable(name, ...) DEJAVM_CHECK("reachable", 1, name, __VA_ARGS__)
#define dejavm_unreachable(name, ...) DEJAVM_CHECK("unreachable", 0, name, __VA_ARGS__)

// Events, with details likewise: vm:events(), vm:run{ event = name } and vm:run{ setup = true }.
// The name is any string, and every call is reported.
#define dejavm_event(name, ...) \
    dejavm_report("event", "", name, __FILE__, __LINE__, " " __VA_ARGS__)
#define dejavm_setup_complete(...) \
    dejavm_report("setup", "", "setup-complete", __FILE__, __LINE__, " " __VA_ARGS__)

// The rest is how those work.

static inline void dejavm_send(long operation, const char *bytes, size_t size) {
    long number = DEJAVM_SYSCALL;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(operation), "S"(bytes), "d"(size)
                     : "rcx", "r11", "memory");
}

// A report is its fields with NUL between them. The format begins with a space that is not sent,
// so that it is never empty.
__attribute__((format(printf, 6, 7), cold)) static inline void
dejavm_report(const char *kind, const char *outcome, const char *name, const char *file, int line,
              const char *format, ...) {
    char bytes[2048];
    size_t size = (size_t)snprintf(bytes, sizeof bytes, "%.15s%c%.15s%c%.255s%c%.255s%c%d%c", kind,
                                   0, outcome, 0, name, 0, file, 0, line, 0);
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(bytes + size - 1, sizeof bytes - size + 1, format, arguments);
    va_end(arguments);
    bytes[size - 1] = 0;
    size += length > 0 ? (size_t)length - 1 : 0;
    dejavm_send(DEJAVM_REPORT, bytes, size < sizeof bytes ? size : sizeof bytes - 1);
}

struct dejavm_site {
    const char *kind, *name, *file;
    int line;
    char is_declared, has_reported[2]; // by the condition
};

static inline int dejavm_declare(struct dejavm_site *site) {
    dejavm_report(site->kind, "declared", site->name, site->file, site->line, " ");
    return site->is_declared = 1;
}

// Each site is declared before main(), so that one which is never reached is known. A program with
// no sites runs no code for that.
#ifdef __cplusplus
// A named section cannot hold the variables of inline functions and templates.
extern "C++" {
template <class Place> struct dejavm_declaration { static const int is_done; };
template <class Place> const int dejavm_declaration<Place>::is_done = dejavm_declare(Place::site());
}

#define DEJAVM_SITE(kind, name) \
    struct dejavm_place { \
        static dejavm_site *site() { \
            static dejavm_site dejavm_own = {kind, name, __FILE__, __LINE__, 0, {0, 0}}; \
            return &dejavm_own; \
        } \
    }; \
    (void)&dejavm_declaration<dejavm_place>::is_done; \
    dejavm_site *const dejavm_here = dejavm_place::site()
#else
// The linker gives the ends of the section, for each executable and shared library.
extern struct dejavm_site dejavm_first_site[] __asm__("__start_dejavm_sites")
    __attribute__((weak, visibility("hidden")));
extern struct dejavm_site dejavm_end_of_sites[] __asm__("__stop_dejavm_sites")
    __attribute__((weak, visibility("hidden")));

static inline void dejavm_declare_all(void) {
    for (struct dejavm_site *site = dejavm_first_site;
         (uintptr_t)site < (uintptr_t)dejavm_end_of_sites && !site->is_declared; site++)
        dejavm_declare(site);
}

#define DEJAVM_IN(name) __attribute__((used, aligned(8), section(name)))
#define DEJAVM_SITE(kind, name) \
    DEJAVM_IN("dejavm_sites") \
    static struct dejavm_site dejavm_own = {kind, name, __FILE__, __LINE__, 0, {0, 0}}; \
    DEJAVM_IN(".init_array") static void (*dejavm_start)(void) = dejavm_declare_all; \
    struct dejavm_site *const dejavm_here = &dejavm_own
#endif

// The flag is set after the report, so a thread that is stopped between the two hides nothing.
#define DEJAVM_CHECK(type, condition, title, ...) \
    do { \
        DEJAVM_SITE(type, "" title); \
        const int dejavm_holds = (condition) ? 1 : 0; \
        if (!__atomic_load_n(&dejavm_here->has_reported[dejavm_holds], __ATOMIC_RELAXED)) { \
            dejavm_report(type, dejavm_holds ? "true" : "false", title, __FILE__, __LINE__, \
                          " " __VA_ARGS__); \
            __atomic_store_n(&dejavm_here->has_reported[dejavm_holds], 1, __ATOMIC_RELAXED); \
        } \
    } while (0)

#endif
