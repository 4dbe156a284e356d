// Gives Lua the host's terminal: its size, its keys and its modes. The modes are restored however
// the process ends.
#include "lua/bind/bindings.h"

#include "vmm/base/allocate.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

// All that end or stop a process, but SIGALRM, which is our tick, and the two of crash().
static const int leaving_signals[] = {
    SIGHUP,  SIGINT,  SIGQUIT, SIGILL, SIGTRAP,   SIGABRT, SIGFPE, SIGUSR1, SIGUSR2, SIGPIPE,
    SIGTERM, SIGXCPU, SIGXFSZ, SIGSYS, SIGVTALRM, SIGPROF, SIGIO,  SIGPWR,  SIGTSTP};

// Signal handlers and exit() can be given nothing.
static struct {
    volatile sig_atomic_t is_taken;
    int descriptor;
    struct termios found, wanted;
    struct sigaction actions[NSIG]; // as they were found
} terminal;

// Whether we may change the terminal's modes without being stopped for it.
static bool is_in_foreground(int descriptor) {
    pid_t group = tcgetpgrp(descriptor);
    return group <= 0 || group == getpgrp();
}

static void set_modes(const struct termios *modes) {
    if (is_in_foreground(terminal.descriptor))
        tcsetattr(terminal.descriptor, TCSANOW, modes);
}

void terminal_release(void) {
    if (!terminal.is_taken)
        return;
    // A replay repeats the guest's questions to the terminal, whose answers nobody wants.
    if (terminal.descriptor == STDOUT_FILENO && is_in_foreground(STDOUT_FILENO))
        tcflush(STDOUT_FILENO, TCIFLUSH);
    set_modes(&terminal.found);
    for (size_t i = 0; i < COUNT_OF(leaving_signals); i++)
        sigaction(leaving_signals[i], &terminal.actions[leaving_signals[i]], NULL);
    sigaction(SIGCONT, &terminal.actions[SIGCONT], NULL);
    terminal.is_taken = false;
}

// The signal then does what it would have done.
static void leave(int signal) {
    int cause = errno;
    if (signal == SIGTSTP) {
        set_modes(&terminal.found);
        raise(SIGSTOP);
    } else {
        terminal_release();
        raise(signal);
    }
    errno = cause;
}

// This is set once and for all, because the soft engine later puts its own handler in front.
static void crash(int signal) {
    terminal_release();
    sigaction(signal, &terminal.actions[signal], NULL);
    raise(signal);
}

static void come_back(int signal) {
    int cause = errno;
    (void)signal;
    set_modes(&terminal.wanted);
    errno = cause;
}

static void catch_signal(int signal, void (*handler)(int)) {
    sigaction(signal, NULL, &terminal.actions[signal]);
    if (terminal.actions[signal].sa_handler != SIG_IGN)
        sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

// A handler that ran halfway through would not know what to put back.
static void take_with_signals(void) {
    sigset_t all, blocked;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &blocked);
    for (size_t i = 0; i < COUNT_OF(leaving_signals); i++)
        catch_signal(leaving_signals[i], leave);
    catch_signal(SIGCONT, come_back);
    terminal.is_taken = true;
    atexit(terminal_release);
    set_modes(&terminal.wanted);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

static int take(lua_State *lua) {
    static const char *const sides[] = {[STDIN_FILENO] = "both", [STDOUT_FILENO] = "output", NULL};
    terminal_release();
    terminal.descriptor = luaL_checkoption(lua, 1, NULL, sides);
    if (tcgetattr(terminal.descriptor, &terminal.found) < 0)
        return 0;
    terminal.wanted = terminal.found;
    if (terminal.descriptor == STDIN_FILENO)
        cfmakeraw(&terminal.wanted);
    terminal.wanted.c_oflag &= ~OPOST;
    terminal.wanted.c_lflag &= ~ECHO;
    if (!isatty(STDOUT_FILENO)) // what shows the guest's output may share the terminal
        terminal.wanted.c_oflag = terminal.found.c_oflag;
    take_with_signals();
    lua_pushboolean(lua, true);
    return 1;
}

static int release(lua_State *lua) {
    (void)lua;
    terminal_release();
    return 0;
}

static int is_interactive(lua_State *lua) {
    lua_pushboolean(lua, isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
                             is_in_foreground(STDIN_FILENO));
    return 1;
}

static int window(lua_State *lua) {
    struct winsize size;
    for (int descriptor = STDIN_FILENO; descriptor <= STDOUT_FILENO; descriptor++)
        if (ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col && size.ws_row) {
            lua_pushinteger(lua, size.ws_col);
            lua_pushinteger(lua, size.ws_row);
            return 2;
        }
    return 0;
}

static int read_keys(lua_State *lua) {
    struct timespec wait = to_timespec(luaL_checkinteger(lua, 1));
    struct pollfd input = {.fd = lua_toboolean(lua, 2) ? STDIN_FILENO : -1, .events = POLLIN};
    char keys[4096];
    ssize_t count = 0;
    if (ppoll(&input, 1, &wait, NULL) > 0) {
        count = read(STDIN_FILENO, keys, sizeof keys);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
            return 0;
    }
    lua_pushlstring(lua, keys, count < 0 ? 0 : count);
    return 1;
}

void bind_terminal(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"take_terminal", take}, {"release_terminal", release}, {"is_interactive", is_interactive},
        {"window", window},      {"read_keys", read_keys},      {0},
    };
    luaL_setfuncs(lua, functions, 0);
    catch_signal(SIGSEGV, crash);
    catch_signal(SIGBUS, crash);
}
