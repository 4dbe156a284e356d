// Histories for Lua: lists of strings that take little memory however long they grow, and that are
// copied at no cost. A world keeps its frames and its commands' output in them.
#include "lua/bind/bindings.h"

struct history_handle {
    struct history *history;
    struct history_reader reader;
};

struct history **push_history_handle(lua_State *lua) {
    struct history_handle *handle = lua_newuserdatauv(lua, sizeof *handle, 0);
    *handle = (struct history_handle){0};
    luaL_setmetatable(lua, HISTORY_CLASS);
    return &handle->history;
}

static struct history_handle *check_handle(lua_State *lua) {
    return luaL_checkudata(lua, 1, HISTORY_CLASS);
}

struct history *check_history(lua_State *lua, int index) {
    return ((struct history_handle *)luaL_checkudata(lua, index, HISTORY_CLASS))->history;
}

static int create(lua_State *lua) {
    push_history_handle(lua);
    return 1;
}

static int copy(lua_State *lua) {
    struct history *history = check_handle(lua)->history;
    struct history **holder = push_history_handle(lua);
    *holder = history_retain(history);
    return 1;
}

static int count(lua_State *lua) {
    lua_pushinteger(lua, (lua_Integer)history_count(check_handle(lua)->history));
    return 1;
}

static int append(lua_State *lua) {
    struct history_handle *handle = check_handle(lua);
    size_t size;
    const char *bytes = luaL_checklstring(lua, 2, &size);
    history_finish_reading(&handle->reader);
    history_add(&handle->history, bytes, size);
    return count(lua);
}

static int get(lua_State *lua) {
    struct history_handle *handle = check_handle(lua);
    size_t index = luaL_checkinteger(lua, 2) - 1;
    if (index >= history_count(handle->history))
        return 0;
    handle->reader.history = handle->history;
    struct record record = history_record(&handle->reader, index);
    lua_pushlstring(lua, (const char *)record.bytes, record.size);
    return 1;
}

static int close_history(lua_State *lua) {
    struct history_handle *handle = check_handle(lua);
    history_finish_reading(&handle->reader);
    history_release(handle->history);
    handle->history = NULL;
    return 0;
}

void bind_history(lua_State *lua) {
    static const luaL_Reg methods[] = {{"append", append},       {"get", get},
                                       {"count", count},         {"copy", copy},
                                       {"close", close_history}, {0}};
    static const luaL_Reg functions[] = {{"history", create}, {0}};
    define_class(lua, HISTORY_CLASS, methods);
    luaL_setfuncs(lua, functions, 0);
}
