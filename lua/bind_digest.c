// Cryptographic digests, for the audit.
#include "lua/bindings.h"
#include "vmm/digests.h"

#define SNAPSHOT_CLASS "dejavm.core.snapshot"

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
    struct snapshot **handle = luaL_checkudata(lua, 1, SNAPSHOT_CLASS);
    luaL_argcheck(lua, *handle, 1, "the snapshot is closed");
    return push_digest(lua, snapshot_digest(*handle));
}

void bind_digest(lua_State *lua) {
    static const luaL_Reg methods[] = {{"digest", digest_snapshot}, {0}};
    static const luaL_Reg functions[] = {{"digest", digest_string}, {0}};
    define_class(lua, SNAPSHOT_CLASS, methods);
    luaL_setfuncs(lua, functions, 0);
}
