// Starts workers. A worker is a forked copy of this process, with a connection to it that carries
// whole messages.
#include "lua/bind/bindings.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

// The function at index 1 serves the line. The worker never returns to its parent's callers, and
// runs none of their finalisers.
static _Noreturn void become_worker(lua_State *lua, pid_t parent, int line) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_OWN_ERROR);
    lua_pushcfunction(lua, set_timeout); // deadlines and interrupts are the parent's to handle
    lua_call(lua, 0, 0);
    lua_pushcfunction(lua, on_interrupt);
    lua_call(lua, 0, 0);
    ticks_start(lua); // fork() does not copy timers
    lua_pushinteger(lua, line);
    int status = lua_pcall(lua, 1, 0, 0) == LUA_OK ? 0 : EXIT_OWN_ERROR;
    fflush(NULL);
    _exit(status);
}

static int start_worker(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    lua_settop(lua, 1);
    share_all_answers(lua);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        raise_error(lua, "cannot open a line to a worker: %s", strerror(errno));
    fflush(NULL); // or both processes would write what is buffered
    pid_t parent = getpid(), child = fork();
    int problem = errno;
    close(ends[child == 0 ? 0 : 1]);
    if (child == 0)
        become_worker(lua, parent, ends[1]);
    if (child < 0) {
        close(ends[0]);
        raise_error(lua, "cannot start a worker: %s; try fewer --jobs", strerror(problem));
    }
    lua_pushinteger(lua, child);
    lua_pushinteger(lua, ends[0]);
    return 2;
}

static bool receive_all(int line, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = read(line, (char *)bytes + done, size - done);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += got > 0 ? got : 0;
    }
    return true;
}

static int send_message(lua_State *lua) {
    int line = (int)luaL_checkinteger(lua, 1);
    size_t size;
    const char *bytes = luaL_checklstring(lua, 2, &size);
    lua_pushboolean(lua, send_all(line, &size, sizeof size) && send_all(line, bytes, size));
    return 1;
}

static int receive_message(lua_State *lua) {
    int line = (int)luaL_checkinteger(lua, 1);
    size_t size;
    luaL_Buffer message;
    if (!receive_all(line, &size, sizeof size) ||
        !receive_all(line, luaL_buffinitsize(lua, &message, size), size))
        return 0;
    luaL_pushresultsize(&message, size);
    return 1;
}

// Each tick ends the wait, so that Lua can notice a time-out.
static int await_message(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    size_t count = lua_rawlen(lua, 1);
    struct pollfd *lines = lua_newuserdatauv(lua, count * sizeof *lines, 0);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(lua, 1, (lua_Integer)i + 1);
        lines[i] = (struct pollfd){.fd = (int)lua_tointeger(lua, -1), .events = POLLIN};
        lua_pop(lua, 1);
    }
    if (poll(lines, count, HOST_TICK_MS) < 0 && errno != EINTR)
        raise_error(lua, "cannot wait for the workers: %s", strerror(errno));
    for (size_t i = 0; i < count; i++)
        if (lines[i].revents) {
            lua_pushinteger(lua, (lua_Integer)i + 1);
            return 1;
        }
    return 0;
}

static int close_line(lua_State *lua) {
    close((int)luaL_checkinteger(lua, 1));
    return 0;
}

static double seconds_used(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static int cpu_time(lua_State *lua) {
    lua_pushnumber(lua, seconds_used(RUSAGE_SELF) + seconds_used(RUSAGE_CHILDREN));
    return 1;
}

void bind_workers(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"start_worker", start_worker},
        {"send_message", send_message},
        {"receive_message", receive_message},
        {"await_message", await_message},
        {"close_line", close_line},
        {"cpu_time", cpu_time},
        {0},
    };
    luaL_setfuncs(lua, functions, 0);
}
