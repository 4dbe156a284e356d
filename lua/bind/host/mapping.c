// Maps a large file into memory, for the bindings that can take its bytes without the copy that a
// Lua string would cost.
#include "lua/bind/bindings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAPPING_CLASS "dejavm.core.mapping"

static int close_mapping(lua_State *lua) {
    struct buffer *mapping = luaL_checkudata(lua, 1, MAPPING_CLASS);
    if (mapping->bytes)
        munmap(mapping->bytes, mapping->capacity);
    *mapping = (struct buffer){0};
    return 0;
}

static int map_file(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1);
    size_t trailer = luaL_optinteger(lua, 2, 0);
    struct buffer *mapping = lua_newuserdatauv(lua, sizeof *mapping, 0);
    struct stat status;
    uint8_t *bytes = MAP_FAILED;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return 0;
    if (fstat(descriptor, &status) == 0 && (size_t)status.st_size >= trailer)
        bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED)
        return 0;
    *mapping = (struct buffer){bytes, status.st_size - trailer, status.st_size};
    luaL_setmetatable(lua, MAPPING_CLASS);
    lua_pushlstring(lua, (const char *)bytes + mapping->size, trailer);
    return 2;
}

struct buffer to_bytes(lua_State *lua, int index) {
    const struct buffer *mapping = luaL_testudata(lua, index, MAPPING_CLASS);
    struct buffer bytes = {.size = mapping ? mapping->size : 0};
    if (mapping)
        bytes.bytes = mapping->bytes;
    else if (lua_type(lua, index) == LUA_TSTRING)
        bytes.bytes = (uint8_t *)lua_tolstring(lua, index, &bytes.size);
    return bytes;
}

static int copy_mapping(lua_State *lua) {
    push_bytes(lua, luaL_checkudata(lua, 1, MAPPING_CLASS));
    return 1;
}

void bind_mapping(lua_State *lua) {
    static const luaL_Reg methods[] = {{"close", close_mapping}, {"bytes", copy_mapping}, {0}};
    define_class(lua, MAPPING_CLASS, methods);
    lua_pushcfunction(lua, map_file);
    lua_setfield(lua, -2, "map_file");
}
