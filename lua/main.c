// Starts Lua with our modules and hands the command line to `dejavm.cli`.
#include "lua/bind/bindings.h"
#include "lua/bind/host/standard_output.h"
#include "lua/modules.h"

#include <fcntl.h>
#include <lualib.h>
#include <sys/resource.h>

static int load_module(lua_State *lua) {
    const struct module *module = lua_touserdata(lua, lua_upvalueindex(1));
    size_t size = module->end - module->start;
    if (strncmp(module->name, "guest.", strlen("guest.")) == 0) { // an executable, as a string
        lua_pushlstring(lua, module->start, size);
        return 1;
    }
    if (luaL_loadbuffer(lua, module->start, size, lua_pushfstring(lua, "=%s", module->name)))
        return lua_error(lua);
    lua_call(lua, 0, 1);
    return 1;
}

static void preload_modules(lua_State *lua) {
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_pushcfunction(lua, open_core);
    lua_setfield(lua, -2, "dejavm.core");
    for (const struct module *module = modules; module->name; module++) {
        lua_pushlightuserdata(lua, (void *)module);
        lua_pushcclosure(lua, load_module, 1);
        lua_setfield(lua, -2, module->name);
    }
}

static int run_command_line(lua_State *lua) {
    char **arguments = lua_touserdata(lua, 1);
    luaL_openlibs(lua);
    preload_modules(lua);
    lua_getglobal(lua, "require");
    lua_pushliteral(lua, "dejavm.cli");
    lua_call(lua, 1, 1);
    lua_newtable(lua);
    for (int i = 1; arguments[0] && arguments[i]; i++) {
        lua_pushstring(lua, arguments[i]);
        lua_rawseti(lua, -2, i);
    }
    lua_call(lua, 1, 1);
    return 1;
}

// Unlike SIG_IGN, a handler is not passed on to the programs that a script starts.
static void do_nothing(int signal) {
    (void)signal;
}

static void prepare_descriptors(void) {
    signal(SIGXFSZ, do_nothing); // a file that grows past its limit is then an error like any other
    // A standard stream that was closed must not become the name of a file that we open.
    for (int descriptor = 0; descriptor <= 2; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
    // Each machine on KVM holds two.
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int count, char **arguments) {
    (void)count;
    prepare_descriptors();
    signal(SIGCHLD, SIG_DFL); // if our parent ignores it, every command that we run seems to fail
    struct host host;
    uint64_t blocks = 0;
    host_start(&host);
    standard_output_start(&host);
    lua_State *lua = lua_newstate(numbering_allocator, &blocks);
    if (!lua)
        fatal_errno("cannot start Lua");
    *(struct host **)lua_getextraspace(lua) = &host;
    ticks_start(lua);
    lua_pushcfunction(lua, run_command_line);
    lua_pushlightuserdata(lua, arguments);
    int status = EXIT_OWN_ERROR;
    if (lua_pcall(lua, 1, 1, 0) == LUA_OK)
        status = (int)lua_tointeger(lua, -1);
    else
        fprintf(stderr, "dejavm: %s\n", lua_tostring(lua, -1));
    ticks_stop();
    lua_close(lua);
    host_finish(&host);
    return status;
}
