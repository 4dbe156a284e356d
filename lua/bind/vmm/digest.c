// Gives the audit cryptographic digests, and the facts about a snapshot that its digest leaves out.
#include "lua/bind/bindings.h"
#include "vmm/machine/digests.h"

static int push_digest(lua_State *lua, struct digest digest) {
    char text[2 * sizeof digest.bytes];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = "0123456789abcdef"[digest.bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    lua_pushlstring(lua, text, sizeof text);
    return 1;
}

static int digest_string(lua_State *lua) {
    size_t size;
    const char *bytes = luaL_checklstring(lua, 1, &size);
    return push_digest(lua, digest_bytes(bytes, size));
}

static int digest_snapshot(lua_State *lua) {
    return push_digest(lua, snapshot_digest(check_snapshot(lua, 1)));
}

static int progress(lua_State *lua) {
    const struct progress *so_far = &check_snapshot(lua, 1)->progress;
    lua_pushinteger(lua, (lua_Integer)so_far->entries);
    if (so_far->instructions == UNCOUNTED)
        return 1;
    lua_pushinteger(lua, (lua_Integer)so_far->instructions);
    return 2;
}

static int input(lua_State *lua) {
    const struct tape *tape = &check_snapshot(lua, 1)->image->tape;
    push_bytes(lua, &tape->held);
    lua_pushboolean(lua, tape->is_by_lines);
    return 2;
}

static int has_image_of(lua_State *lua) {
    lua_pushboolean(lua, check_snapshot(lua, 1)->image == check_snapshot(lua, 2)->image);
    return 1;
}

void bind_digest(lua_State *lua) {
    static const luaL_Reg methods[] = {{"digest", digest_snapshot},
                                       {"progress", progress},
                                       {"input", input},
                                       {"has_image_of", has_image_of},
                                       {0}};
    static const luaL_Reg functions[] = {{"digest", digest_string}, {0}};
    define_class(lua, SNAPSHOT_CLASS, methods);
    luaL_setfuncs(lua, functions, 0);
}
