// The pseudo-terminal of the last command that asked for one. Init keeps both of its ends open, so
// that its own end never hangs up.
#include "init.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static int master = -1, slave = -1;
static struct init_window size = {.columns = 80, .rows = 24};

// The keys that the terminal has not yet taken.
static char keys[2 * INIT_MESSAGE_BYTES];
static size_t key_count;

int terminal_open(int *command_end) {
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    master = (int)must(posix_openpt(flags | O_NONBLOCK), "make", "a terminal");
    must(unlockpt(master), "unlock", "the terminal");
    slave = (int)must(open(ptsname(master), flags), "open", "the terminal");
    struct termios modes;
    must(tcgetattr(slave, &modes), "read the modes of", "the terminal");
    modes.c_iflag |= IUTF8;
    must(tcsetattr(slave, TCSANOW, &modes), "set the modes of", "the terminal");
    terminal_resize(size);
    *command_end = slave;
    return master;
}

void terminal_resize(struct init_window window) {
    size = window;
    ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_col = size.columns, .ws_row = size.rows});
}

bool terminal_has_room(void) {
    return sizeof keys - key_count >= INIT_MESSAGE_BYTES;
}

void terminal_type(const char *typed, size_t count) {
    memcpy(keys + key_count, typed, count);
    key_count += count;
}

void terminal_feed(void) {
    const ssize_t written = key_count ? write(master, keys, key_count) : 0;
    if (written <= 0)
        return;
    key_count -= written;
    memmove(keys, keys + written, key_count);
}

bool terminal_wants_to_write(struct pollfd *watch) {
    *watch = (struct pollfd){.fd = master, .events = POLLOUT};
    return key_count && master >= 0;
}

void terminal_stop_output(void) {
    tcflow(slave, TCOOFF);
}
