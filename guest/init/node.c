// Init as the agent of a world's node: it has no command of its own, and does as messages say.
#include "init.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

static void obey(struct init_message *message) {
    union init_numbers numbers;
    memcpy(&numbers, message->bytes, sizeof numbers);
    switch (message->type) {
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

static void watch(int watches, int descriptor) {
    struct epoll_event wanted = {.events = EPOLLIN, .data.fd = descriptor};
    must(epoll_ctl(watches, EPOLL_CTL_ADD, descriptor, &wanted), "watch", "a descriptor");
}

void node_serve(int signals, int bell, int sdk_file, int kernel_log) {
    static struct init_message message;
    int watches = (int)must(epoll_create1(EPOLL_CLOEXEC), "watch", "the commands");
    errno = ENODEV;
    watch(watches, (int)must(bell, "find", "the second serial port, which a node needs"));
    watch(watches, signals);
    if (sdk_file >= 0)
        watch(watches, sdk_file);
    if (kernel_log >= 0)
        watch(watches, kernel_log);
    diagnosis_become_node();
    commands_open(watches);
    hypercall(INIT_READY, 0, 0, 0);
    for (struct epoll_event event;;) {
        while (hypercall(INIT_RECEIVE, (long)&message, 0, 0) > 0)
            obey(&message);
        if (epoll_wait(watches, &event, 1, -1) != 1)
            continue;
        if (event.data.fd == bell)
            mailbox_silence(bell);
        else if (event.data.fd == sdk_file)
            sdk_file_serve();
        else if (event.data.fd == kernel_log)
            diagnosis_read_log();
        else if (event.data.fd != signals)
            commands_carry_output(event.data.fd);
        else if (read(signals, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0)
            commands_reap();
    }
}
