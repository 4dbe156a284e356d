// Init's end of vmm/devices/mailbox.h: the messages that DejaVM sends, and the request to freeze.
#include "init.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define BELL "/dev/ttyS1"

// After a freeze, what the recorded script had sent is dropped, up to an empty INIT_MESSAGE_INPUT.
static volatile bool has_frozen, is_dropping;

// DejaVM asks for a freeze with the serial port's ring indicator. Linux cannot poll for that, so
// this thread waits for it, and then stops all other processes. Its priority is above init's.
// Otherwise init could first start the user's command, which would be stopped too.
static void *freeze_when_asked(void *bell) {
    system_take_priority(
        HIGHEST_PRIORITY); // or init could start a command first, to be stopped too
    while (ioctl(*(int *)bell, TIOCMIWAIT, TIOCM_RNG) == 0) {
        has_frozen = is_dropping = true;
        kill(-1, SIGSTOP);
    }
    return NULL;
}

int mailbox_open(void) {
    static int bell;
    struct termios modes;
    bell = open(BELL, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (bell < 0 || tcgetattr(bell, &modes) < 0)
        return -1;
    cfmakeraw(&modes);
    must(tcsetattr(bell, TCSANOW, &modes), "set the modes of", BELL);
    unlink(BELL); // Another reader would take the bytes that announce messages.
    pthread_t freezer;
    must(pthread_create(&freezer, NULL, freeze_when_asked, &bell) ? -1 : 0, "start", "a thread");
    usleep(1000); // This lets the new thread run until it waits.
    return bell;
}

bool mailbox_has_frozen(void) {
    return has_frozen;
}

void mailbox_silence(int bell) {
    char rings[256];
    while (read(bell, rings, sizeof rings) == sizeof rings)
        continue;
}

static void obey(struct init_message *message) {
    union init_numbers numbers;
    memcpy(&numbers, message->bytes, sizeof numbers);
    if (is_dropping) {
        is_dropping = message->type != INIT_MESSAGE_INPUT || message->size > 0;
        commands_drop_input();
        return;
    }
    switch (message->type) {
    case INIT_MESSAGE_KEYS:
        terminal_type(message->bytes, message->size);
        break;
    case INIT_MESSAGE_WINDOW:
        if (message->size == sizeof numbers.window)
            terminal_resize(numbers.window);
        break;
    case INIT_MESSAGE_SEED:
        system_reseed((const unsigned char *)message->bytes);
        break;
    case INIT_MESSAGE_SETUP:
        setup_node(message->bytes);
        break;
    case INIT_MESSAGE_CLOCK:
        setup_step_clock(numbers.clock.step_ns);
        break;
    case INIT_MESSAGE_INPUT:
        commands_add_input(message->bytes, message->size);
        break;
    case INIT_MESSAGE_START:
        commands_start(numbers.start.id, message->bytes + sizeof numbers.start,
                       message->size - sizeof numbers.start);
        break;
    case INIT_MESSAGE_SIGNAL:
        commands_signal(numbers.signal.id, (int)numbers.signal.number,
                        message->bytes + sizeof numbers.signal);
        break;
    default:
        break;
    }
}

void mailbox_serve(void) {
    static struct init_message message;
    while (terminal_has_room() && hypercall(INIT_RECEIVE, (long)&message, 0, 0) > 0)
        obey(&message);
}
