// Tables that are keyed by objects need an order that is the same in every process. Each block
// that Lua allocates gets a header with its number, and a seal by which the header is recognised.
#include "lua/bind/bindings.h"
#include "vmm/base/allocate.h"

#include <stdlib.h>

struct header {
    uint64_t number, seal;
};

static uint64_t seal_for(const void *header) {
    return (uintptr_t)header ^ 0xd3a7a5eed5ea1ed5;
}

void *numbering_allocator(void *counter, void *block, size_t old_size, size_t new_size) {
    (void)old_size;
    struct header *header = block ? (struct header *)block - 1 : NULL;
    if (new_size == 0) {
        if (header)
            *(volatile uint64_t *)&header->seal = 0;
        free(header);
        return NULL;
    }
    header = realloc(header, sizeof *header + new_size);
    if (!header)
        return NULL;
    prefer_huge_pages(header, new_size);
    *header = (struct header){++*(uint64_t *)counter, seal_for(header)};
    return header + 1;
}

static bool is_allocated(lua_State *lua) {
    if (lua_iscfunction(lua, 1))
        return lua_getupvalue(lua, 1, 1) != NULL;
    return !lua_islightuserdata(lua, 1) && lua_topointer(lua, 1);
}

// Objects are never reallocated. For userdata and coroutines Lua's pointer is a little way into the
// block. A bare C function has no block; its place in its library orders it.
int object_number(lua_State *lua) {
    const uint64_t *word = lua_topointer(lua, 1);
    if (!is_allocated(lua)) {
        lua_pushinteger(lua, -(lua_Integer)(uintptr_t)word);
        return 1;
    }
    while (word[-1] != seal_for(word - 2))
        word--;
    lua_pushinteger(lua, (lua_Integer)word[-2]);
    return 1;
}
