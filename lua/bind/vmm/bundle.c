// Files of many snapshots; see vmm/storage/bundle_file.h.
#include "lua/bind/bindings.h"
#include "vmm/storage/bundle_file.h"

// Returns room for a pointer to each item of a list. Lua owns it, so an error leaks nothing.
static void *room_for(lua_State *lua, int list, size_t *count) {
    luaL_checktype(lua, list, LUA_TTABLE);
    *count = lua_rawlen(lua, list);
    return lua_newuserdatauv(lua, *count * sizeof(void *), 0);
}

static int save(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1);
    struct bundle bundle = {.description = to_bytes(lua, 2)};
    bundle.snapshots.items = room_for(lua, 3, &bundle.snapshots.count);
    bundle.histories.items = room_for(lua, 4, &bundle.histories.count);
    for (size_t i = 0; i < bundle.snapshots.count; i++) {
        lua_rawgeti(lua, 3, (lua_Integer)i + 1);
        bundle.snapshots.items[i] = check_snapshot(lua, -1);
        lua_pop(lua, 1);
    }
    for (size_t i = 0; i < bundle.histories.count; i++) {
        lua_rawgeti(lua, 4, (lua_Integer)i + 1);
        bundle.histories.items[i] = check_history(lua, -1);
        lua_pop(lua, 1);
    }
    struct error error;
    if (!bundle_save(&bundle, path, &error))
        raise_error(lua, "%s", error.message);
    return 0;
}

static int load(lua_State *lua) {
    struct bundle bundle;
    struct error error;
    if (!bundle_load(&bundle, bound_host(lua), luaL_checkstring(lua, 1), &error))
        raise_error(lua, "%s", error.message);
    push_bytes(lua, &bundle.description);
    lua_newtable(lua);
    for (size_t i = 0; i < bundle.snapshots.count; i++) {
        *push_snapshot_handle(lua) = bundle.snapshots.items[i];
        bundle.snapshots.items[i] = NULL;
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    lua_newtable(lua);
    for (size_t i = 0; i < bundle.histories.count; i++) {
        *push_history_handle(lua) = history_retain(bundle.histories.items[i]);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    bundle_free(&bundle);
    return 3;
}

static int holds_snapshots(lua_State *lua) {
    lua_pushboolean(lua, bundle_is_in(luaL_checkstring(lua, 1)));
    return 1;
}

void bind_bundle(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"save_bundle", save}, {"load_bundle", load}, {"holds_snapshots", holds_snapshots}, {0}};
    luaL_setfuncs(lua, functions, 0);
}
