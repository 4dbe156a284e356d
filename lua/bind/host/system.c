// Gives Lua facts about the host, and the names of the things that C and Lua must number alike,
// such as leaks, faults and system calls.
#include "lua/bind/bindings.h"
#include "vmm/guests/program/syscalls.h"
#include "vmm/journal/actions.h"
#include "vmm/journal/journal.h"
#include "vmm/leaks/leaks.h"

#include <errno.h>
#include <sched.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static int host_time(lua_State *lua) {
    lua_pushnumber(lua, (double)host_clock_ns(CLOCK_KIND_MONOTONIC) / SECOND_NS);
    return 1;
}

static int sleep_for(lua_State *lua) {
    struct timespec left = to_timespec((uint64_t)(luaL_checknumber(lua, 1) * SECOND_NS));
    while (nanosleep(&left, &left) && errno == EINTR)
        continue;
    return 0;
}

static int cores(lua_State *lua) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof allowed, &allowed);
    lua_newtable(lua);
    for (int core = 0, count = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &allowed)) {
            lua_pushinteger(lua, core);
            lua_rawseti(lua, -2, ++count);
        }
    return 1;
}

static int is_executable(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1);
    struct stat status;
    lua_pushboolean(lua,
                    stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0);
    return 1;
}

static int kvm_tracking(lua_State *lua) {
    struct error error;
    const struct kvm_device *device = host_kvm(bound_host(lua), &error);
    lua_pushstring(lua, !device ? NULL : kvm_device_has_dirty_ring(device) ? "ring" : "bitmap");
    lua_pushstring(lua, device ? NULL : error.message);
    return 2;
}

static int clock_was_read(lua_State *lua) {
    lua_pushboolean(lua, bound_host(lua)->clock_was_read);
    return 1;
}

static int hash_string(lua_State *lua) {
    struct buffer given = to_bytes(lua, 1);
    luaL_argexpected(lua, given.bytes, 1, "string");
    push_hash(lua, hash_bytes(given.bytes, given.size));
    return 1;
}

static int draw_below(lua_State *lua) {
    uint64_t stream = lua_tointeger(lua, lua_upvalueindex(1));
    lua_pushinteger(lua, (lua_Integer)random_below(&stream, luaL_checkinteger(lua, 1)));
    lua_pushinteger(lua, (lua_Integer)stream);
    lua_replace(lua, lua_upvalueindex(1));
    return 1;
}

static int open_stream(lua_State *lua) {
    lua_pushinteger(
        lua, (lua_Integer)random_stream(luaL_checkinteger(lua, 1), luaL_checkstring(lua, 2)));
    lua_pushcclosure(lua, draw_below, 1);
    return 1;
}

static const char *leak_name(int number) {
    return leak_names[number];
}

static const char *fault_name(int number) {
    return kind_of_fault(number)->name;
}

static const char *entry_name(int number) {
    return entry_names[number];
}

static const char *control_name(int number) {
    return kind_of_control(number)->name;
}

static const char *source_name(int number) {
    return source_names[number];
}

static const char *call_name(int number) {
    return syscall_name(number);
}

static int names(lua_State *lua) {
    static const char *const kinds[] = {"leak",   "fault",   "entry",  "syscall", "errno",
                                        "signal", "control", "source", NULL};
    static const struct {
        const char *(*name)(int number);
        int first, end;
    } sets[] = {{leak_name, 0, LEAK_COUNT},   {fault_name, 0, FAULT_KINDS},
                {entry_name, 0, ENTRY_KINDS}, {call_name, 0, SYSCALL_NUMBERS},
                {strerrorname_np, 1, 256},    {sigabbrev_np, 1, 32},
                {control_name, 0, CONTROLS},  {source_name, 0, SOURCES}};
    int kind = luaL_checkoption(lua, 1, NULL, kinds);
    lua_newtable(lua);
    for (int number = sets[kind].first; number < sets[kind].end; number++) {
        lua_pushstring(lua, sets[kind].name(number));
        lua_rawseti(lua, -2, number);
    }
    return 1;
}

void bind_system(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"host_time", host_time},
        {"sleep", sleep_for},
        {"cores", cores},
        {"is_executable", is_executable},
        {"kvm_tracking", kvm_tracking},
        {"clock_was_read", clock_was_read},
        {"hash", hash_string},
        {"random_stream", open_stream},
        {"names", names},
        {0},
    };
    luaL_setfuncs(lua, functions, 0);
}
