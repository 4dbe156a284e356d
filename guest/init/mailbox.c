// Init's end of vmm/devices/mailbox.h.
#include "init.h"

#include <fcntl.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#define BELL "/dev/ttyS1"

int mailbox_open(void) {
    struct termios modes;
    int bell = open(BELL, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (bell < 0 || tcgetattr(bell, &modes) < 0)
        return -1;
    cfmakeraw(&modes);
    must(tcsetattr(bell, TCSANOW, &modes), "set the modes of", BELL);
    unlink(BELL); // another reader would take the rings
    return bell;
}

void mailbox_silence(int bell) {
    char rings[256];
    while (read(bell, rings, sizeof rings) == sizeof rings)
        continue;
}

static void deliver(const struct init_message *message, struct terminal *terminal) {
    struct init_window window;
    if (message->type == INIT_MESSAGE_KEYS) {
        terminal_type(terminal, message->bytes, message->size);
    } else if (message->type == INIT_MESSAGE_WINDOW && message->size == sizeof window) {
        memcpy(&window, message->bytes, sizeof window);
        terminal_resize(terminal, window);
    }
}

void mailbox_serve(struct terminal *terminal) {
    static struct init_message message;
    while (terminal_has_room(terminal) && hypercall(INIT_RECEIVE, (long)&message, 0, 0) > 0)
        deliver(&message, terminal);
}
