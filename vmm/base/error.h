// A function that can fail returns false or NULL, and fills in a struct error that its caller has
// passed. The error is a sentence for the user, which says what failed, on what, and what to try.
#pragma once

#include <stdbool.h>

enum { EXIT_OWN_ERROR = 125 };

struct error {
    char message[1024];
};

// Fills `error` and returns false, so that a failing function can end with `return fail(...)`.
__attribute__((format(printf, 2, 3))) bool fail(struct error *error, const char *format, ...);

// As fail(), followed by the text of the current errno.
__attribute__((format(printf, 2, 3))) bool fail_errno(struct error *error, const char *format, ...);

// Ends the process when the host denies something that no caller could do without.
_Noreturn void fatal_errno(const char *what);
