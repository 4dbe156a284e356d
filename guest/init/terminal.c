// The command's pseudo-terminal. Init keeps both ends open, so that its own never hangs up.
#include "init.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { FIRST_COLUMNS = 80, FIRST_ROWS = 24 };

void terminal_open(struct terminal *terminal) {
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    terminal->master = (int)must(posix_openpt(flags | O_NONBLOCK), "make", "a terminal");
    must(unlockpt(terminal->master), "unlock", "the terminal");
    terminal->slave = (int)must(open(ptsname(terminal->master), flags), "open", "the terminal");
    struct termios modes;
    must(tcgetattr(terminal->slave, &modes), "read the modes of", "the terminal");
    modes.c_iflag |= IUTF8;
    must(tcsetattr(terminal->slave, TCSANOW, &modes), "set the modes of", "the terminal");
    terminal_resize(terminal, (struct init_window){FIRST_COLUMNS, FIRST_ROWS});
}

void terminal_resize(const struct terminal *terminal, struct init_window window) {
    ioctl(terminal->master, TIOCSWINSZ,
          &(struct winsize){.ws_col = window.columns, .ws_row = window.rows});
}

bool terminal_has_room(const struct terminal *terminal) {
    return sizeof terminal->keys - terminal->key_count >= INIT_MESSAGE_BYTES;
}

void terminal_type(struct terminal *terminal, const char *keys, size_t count) {
    if (terminal->master < 0)
        return;
    memcpy(terminal->keys + terminal->key_count, keys, count);
    terminal->key_count += count;
}

void terminal_feed(struct terminal *terminal) {
    ssize_t written =
        terminal->key_count ? write(terminal->master, terminal->keys, terminal->key_count) : 0;
    if (written <= 0)
        return;
    terminal->key_count -= written;
    memmove(terminal->keys, terminal->keys + written, terminal->key_count);
}

void terminal_stop_output(const struct terminal *terminal) {
    tcflow(terminal->slave, TCOOFF);
}
