// Standard output, such that no failure to write it goes unnoticed. Lua's `print` ignores errors,
// and so do most callers of `io.write`. So the stream remembers its first error, and however the
// process exits, that error gives it a message and the status for trouble.
#include "lua/bind/host/standard_output.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

// From here up, a status already tells of a time-out, an error or a signal.
enum { FIRST_ABNORMAL_STATUS = 124 };

// Handlers at exit outlive `main`, so these are globals.
static int first_problem, trouble_status = EXIT_OWN_ERROR;
static const volatile sig_atomic_t *out_of_time;

static ssize_t write_all(void *cookie, const char *bytes, size_t size) {
    (void)cookie;
    size_t done = 0;
    while (done < size) {
        ssize_t written = write(STDOUT_FILENO, bytes + done, size - done);
        if (written >= 0) {
            done += written;
        } else if ((errno == EAGAIN || errno == EINTR) && !(out_of_time && *out_of_time)) {
            poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        } else {
            first_problem = first_problem ? first_problem : errno;
            break;
        }
    }
    return (ssize_t)done;
}

static void check_at_exit(int status, void *unused) {
    (void)unused;
    out_of_time = NULL;
    fflush(stdout);
    if (!first_problem || status == trouble_status || status >= FIRST_ABNORMAL_STATUS)
        return;
    fprintf(stderr, "dejavm: cannot write to standard output: %s\n", strerror(first_problem));
    fflush(NULL);
    _exit(trouble_status);
}

void standard_output_start(const struct host *host) {
    out_of_time = &host->out_of_time;
    stdout = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_all});
    if (!stdout || on_exit(check_at_exit, NULL))
        fatal_errno("cannot prepare standard output");
}

int set_trouble_status(lua_State *lua) {
    trouble_status = (int)luaL_checkinteger(lua, 1);
    return 0;
}
