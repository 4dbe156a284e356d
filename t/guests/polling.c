// Reads standard input for as long as a poll says that it has data, and prints how much it got. The
// first argument names the way of polling, and none of them waits.
// A second argument makes it use a duplicate of descriptor 0, or a pipe of its own.
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <unistd.h>

static bool has_data(const char *way, int input) {
    if (strcmp(way, "poll") == 0)
        return poll(&(struct pollfd){input, POLLIN, 0}, 1, 0) == 1;
    if (strcmp(way, "busy") == 0) {
        struct pollfd both[] = {{input, POLLIN, 0}, {STDOUT_FILENO, POLLOUT, 0}};
        return poll(both, 2, -1) == 2;
    }
    if (strcmp(way, "select") == 0) {
        fd_set set;
        FD_ZERO(&set);
        FD_SET(input, &set);
        return select(input + 1, &set, NULL, NULL, &(struct timeval){0}) == 1;
    }
    if (strcmp(way, "epoll") == 0) {
        struct epoll_event event = {.events = EPOLLIN};
        int set = epoll_create1(0);
        epoll_ctl(set, EPOLL_CTL_ADD, input, &event);
        bool is_ready = epoll_wait(set, &event, 1, 0) == 1;
        close(set);
        return is_ready;
    }
    if (strcmp(way, "count") == 0) {
        int count = 0;
        return ioctl(input, FIONREAD, &count) == 0 && count > 0;
    }
    if (strcmp(way, "fcntl") == 0)
        return fcntl(input, F_SETFL, O_NONBLOCK) == 0;
    return ioctl(input, FIONBIO, &(int){1}) == 0;
}

int main(int count, char **arguments) {
    int ends[2] = {STDIN_FILENO};
    if (count > 2 && strcmp(arguments[2], "duplicate") == 0)
        ends[0] = dup(STDIN_FILENO);
    else if (count > 2 && pipe(ends) < 0)
        return 1;
    char bytes[4096];
    long total = 0;
    for (ssize_t size;
         has_data(arguments[1], ends[0]) && (size = read(ends[0], bytes, sizeof bytes)) > 0;)
        total += size;
    printf("%ld\n", total);
}
