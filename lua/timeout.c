// The process's tick, and `--timeout`. At the deadline a running guest is abandoned, or the script
// interrupted, and a Lua handler ends the process. If neither happens, as in a read that blocks,
// the signal handler ends it a little later.
#include "lua/bindings.h"

#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

enum { EXIT_TIMEOUT = 124, GRACE_TICKS = 5 };

static const char handler_key[] = "dejavm.timeout";

// A signal handler can be given nothing, so these are globals.
static lua_State *volatile ticking_lua;
static volatile uint64_t deadline_ns;
static volatile sig_atomic_t late_ticks;

static void interrupt_script(lua_State *lua, lua_Debug *frame) {
    (void)frame;
    time_out(lua);
}

static void tick(int signal) {
    static const char message[] = "dejavm: timed out\n";
    (void)signal;
    bound_host(ticking_lua)->ticks++;
    if (!deadline_ns || host_clock_ns(CLOCK_KIND_MONOTONIC) < deadline_ns)
        return;
    if (late_ticks++ == GRACE_TICKS) {
        terminal_release();
        (void)!write(STDERR_FILENO, message, sizeof message - 1);
        _exit(EXIT_TIMEOUT);
    }
    bound_host(ticking_lua)->out_of_time = true;
    lua_sethook(ticking_lua, interrupt_script, LUA_MASKCOUNT, 1); // documented as safe here
}

void ticks_start(lua_State *lua) {
    ticking_lua = lua;
    struct sigaction action = {.sa_handler = tick, .sa_flags = SA_RESTART};
    struct timeval interval = {.tv_usec = HOST_TICK_MS * 1000L};
    sigaction(SIGALRM, &action, NULL);
    sigaddset(&action.sa_mask, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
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

void time_out(lua_State *lua) {
    deadline_ns = 0;
    terminal_release();
    lua_sethook(ticking_lua, NULL, 0, 0);
    lua_getfield(lua, LUA_REGISTRYINDEX, handler_key);
    lua_pcall(lua, 0, 0, 0);
    exit(EXIT_TIMEOUT);
}
