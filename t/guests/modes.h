// For guests that hold several small programs, chosen by the first argument.
#pragma once
#include <stdio.h>
#include <string.h>

struct mode {
    const char *name;
    void (*run)(void);
};

#define MODE(function) \
    { #function, function }

// `modes` ends with {0}.
static inline int run_mode(const struct mode *modes, int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    while (modes->name && (argc < 2 || strcmp(modes->name, argv[1]) != 0))
        modes++;
    if (!modes->name)
        return 99;
    modes->run();
    return 0;
}
