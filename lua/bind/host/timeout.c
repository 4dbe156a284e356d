// Handles the periodic tick (vmm/machine/host.h), `--timeout`, and the signals that ask the process
// to end. On a time-out or such a signal, a running guest is abandoned or the script is
// interrupted, and a Lua handler ends the process. If neither can happen, as when the script is
// blocked in a read, the signal handler ends the process a little later.
#include "lua/bind/bindings.h"

#include "vmm/base/allocate.h"
#include "vmm/machine/echo.h"
#include "vmm/machine/streams.h"

#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

enum { EXIT_TIMEOUT = 124, GRACE_TICKS = 5, GRACE_TICKS_WITH_WORK_TO_SAVE = 50 };

// timeout(1) signals its child and then its group, and a hang-up comes from kernel and shell both.
enum { SAME_REQUEST_NS = 250 * 1000 * 1000 };

static const char handler_key[] = "dejavm.timeout", interrupt_key[] = "dejavm.interrupt";

// A signal handler can be given nothing, so these are globals.
static lua_State *volatile ticking_lua;
static volatile uint64_t deadline_ns, ending_signal_ns;
static volatile sig_atomic_t late_ticks, ending_signal, has_work_to_save, is_uninterrupted;

static void interrupt_script(lua_State *lua, lua_Debug *frame) {
    (void)frame;
    if (!is_uninterrupted)
        time_out(lua);
}

static void tick(int signal);

// A tick that shows output or tells of a wait for input may block in a write, so the next must be
// able to come.
static void handle_ticks(int flags) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = flags | SA_NODEFER},
              NULL);
}

static int exit_status(void) {
    return ending_signal ? 128 + ending_signal : EXIT_TIMEOUT;
}

static void give_up(void) {
    handle_ticks(0); // the next one ends a wait for input
    bound_host(ticking_lua)->out_of_time = true;
    lua_sethook(ticking_lua, interrupt_script, LUA_MASKCOUNT, 1); // documented as safe here
}

static _Noreturn void end_by_force(void) {
    static const char timed_out[] = "dejavm: timed out\n",
                      lost[] = "dejavm: the run would not stop, so nothing is saved\n";
    terminal_release();
    (void)!write(STDERR_FILENO, timed_out, ending_signal ? 0 : sizeof timed_out - 1);
    (void)!write(STDERR_FILENO, lost, has_work_to_save ? sizeof lost - 1 : 0);
    _exit(exit_status());
}

static void tick(int signal) {
    (void)signal;
    bound_host(ticking_lua)->ticks++;
    streams_tick(bound_host(ticking_lua));
    echo_tick(bound_host(ticking_lua));
    if (!deadline_ns || host_clock_ns(CLOCK_KIND_MONOTONIC) < deadline_ns)
        return;
    if (!is_uninterrupted &&
        late_ticks++ >= (has_work_to_save ? GRACE_TICKS_WITH_WORK_TO_SAVE : GRACE_TICKS))
        end_by_force();
    give_up();
}

static void end_on_signal(int number) {
    uint64_t now_ns = host_clock_ns(CLOCK_KIND_MONOTONIC);
    if (!ending_signal) {
        ending_signal = number;
        ending_signal_ns = now_ns;
        deadline_ns = 1;
        give_up();
    } else if (number != SIGPIPE && now_ns - ending_signal_ns > SAME_REQUEST_NS) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

void ticks_start(lua_State *lua) {
    ticking_lua = lua;
    struct timeval interval = {.tv_usec = HOST_TICK_MS * 1000L};
    sigset_t alarm;
    handle_ticks(SA_RESTART);
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL);
}

void ticks_stop(void) {
    signal(SIGALRM, SIG_IGN);
}

int set_timeout(lua_State *lua) {
    deadline_ns = 0;
    if (lua_isnoneornil(lua, 1))
        return 0;
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    lua_pushvalue(lua, 2);
    lua_setfield(lua, LUA_REGISTRYINDEX, handler_key);
    deadline_ns = host_clock_ns(CLOCK_KIND_MONOTONIC) + luaL_checkinteger(lua, 1);
    return 0;
}

// A later signal ends the process at once. One that is ignored stays so.
int on_interrupt(lua_State *lua) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    has_work_to_save = lua_isfunction(lua, 1);
    struct sigaction old,
        action = {.sa_handler = has_work_to_save || ending_signal ? end_on_signal : SIG_DFL};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&action.sa_mask, signals[i]);
    lua_settop(lua, 1);
    lua_setfield(lua, LUA_REGISTRYINDEX, interrupt_key);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    return 0;
}

int uninterrupted(lua_State *lua) {
    sig_atomic_t outer = is_uninterrupted;
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    is_uninterrupted = true;
    int status = lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0);
    is_uninterrupted = outer;
    return status == LUA_OK ? lua_gettop(lua) : lua_error(lua);
}

void time_out(lua_State *lua) {
    int status = exit_status();
    deadline_ns = 0;
    terminal_release();
    echo_release(bound_host(lua),
                 &(struct error){0}); // while a tick still ends a write that blocks
    handle_ticks(SA_RESTART);
    bound_host(lua)->out_of_time = false; // the handler may run machines
    lua_sethook(ticking_lua, NULL, 0, 0);
    lua_getfield(lua, LUA_REGISTRYINDEX, ending_signal ? interrupt_key : handler_key);
    lua_pushinteger(lua, status);
    if (lua_isfunction(lua, -2) && lua_pcall(lua, 1, 0, 0) != LUA_OK) {
        fprintf(stderr, "dejavm: %s\n", lua_tostring(lua, -1));
        status = EXIT_OWN_ERROR;
    }
    exit(status);
}
