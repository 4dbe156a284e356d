// Starts replicas. A replica is a copy of this program that the checker runs on one core and talks
// to over a connection of its own. All replicas read the same standard input, by way of input.c.
#include "lua/bind/bindings.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// Where a replica finds them.
enum { CHANNEL = 3, SPOOL = 4, ANSWERS = 5, FIRST_FREE = 6 };

static int close_stream(lua_State *lua) {
    luaL_Stream *stream = luaL_checkudata(lua, 1, LUA_FILEHANDLE);
    return luaL_fileresult(lua, fclose(stream->f) == 0, NULL);
}

static void push_stream(lua_State *lua, int descriptor, const char *mode) {
    luaL_Stream *stream = lua_newuserdatauv(lua, sizeof *stream, 0);
    *stream = (luaL_Stream){fdopen(descriptor, mode), close_stream};
    if (!stream->f)
        raise_error(lua, "cannot open a line to a replica: %s", strerror(errno));
    luaL_setmetatable(lua, LUA_FILEHANDLE);
}

static int push_channel(lua_State *lua, int descriptor) {
    push_stream(lua, descriptor, "r");
    push_stream(lua, fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_FREE), "w");
    return 2;
}

static _Noreturn void become_replica(const char **arguments, int channel, int spool, int answers,
                                     int core, bool is_quiet) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_DFL);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (isatty(STDIN_FILENO))
        dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    if (is_quiet)
        dup2(null, STDERR_FILENO);
    channel = fcntl(channel, F_DUPFD_CLOEXEC, FIRST_FREE);
    spool = fcntl(spool, F_DUPFD_CLOEXEC, FIRST_FREE);
    answers = fcntl(answers, F_DUPFD_CLOEXEC, FIRST_FREE);
    dup2(answers, ANSWERS);
    dup2(channel, CHANNEL);
    dup2(spool, SPOOL);
    execv("/proc/self/exe", (char *const *)arguments);
    _exit(EXIT_OWN_ERROR);
}

static int start_replica(lua_State *lua) {
    int spool = (int)luaL_checkinteger(lua, 2), core = (int)luaL_checkinteger(lua, 3), ends[2];
    const int answers = (int)luaL_checkinteger(lua, 5);
    bool is_quiet = lua_toboolean(lua, 4);
    signal(SIGPIPE, SIG_IGN); // a replica that dies must not take the checker with it
    lua_pushvalue(lua, 1);
    const char **arguments = to_strings(lua);
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
    if (child < 0)
        raise_error(lua, "cannot start a replica: %s", strerror(errno));
    if (child == 0)
        become_replica(arguments, ends[1], spool, answers, core, is_quiet);
    close(ends[1]);
    lua_pushinteger(lua, child);
    return 1 + push_channel(lua, ends[0]);
}

static int end_replica(lua_State *lua) {
    pid_t child = (pid_t)luaL_checkinteger(lua, 1);
    int status = 0;
    luaL_argcheck(lua, child > 0, 1, "not a process");
    if (lua_toboolean(lua, 2))
        kill(child, SIGKILL);
    waitpid(child, &status, 0);
    lua_pushinteger(lua, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    return 1;
}

static int join_checker(lua_State *lua) {
    if (fcntl(CHANNEL, F_SETFD, FD_CLOEXEC) || fcntl(SPOOL, F_SETFD, FD_CLOEXEC) ||
        fcntl(ANSWERS, F_SETFD, FD_CLOEXEC))
        raise_error(lua, "only `dejavm check` starts replicas");
    read_input_through(lua, SPOOL, 0);
    push_channel(lua, CHANNEL);
    lua_pushinteger(lua, ANSWERS);
    return 3;
}

void bind_process(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"start_replica", start_replica},
        {"end_replica", end_replica},
        {"join_checker", join_checker},
        {0},
    };
    luaL_setfuncs(lua, functions, 0);
}
