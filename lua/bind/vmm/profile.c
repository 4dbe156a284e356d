// Notes which guest address each piece of translated code came from, so that
// lua/dejavm/sim/perf_map.lua can name it for `perf`.
#include "lua/bind/bindings.h"
#include "vmm/machine/access.h"

#include <unistd.h>

static const char notes_key[] = "dejavm.translations";

struct note {
    uint64_t code, size, address;
    struct hash page; // the process may be gone by the time its code is looked up
};

static void take_note(void *notes, struct machine *machine, uint64_t address, const void *code,
                      size_t size) {
    uint8_t page[PAGE_BYTES] = {0};
    guest_read(machine, page_floor(address), page, sizeof page, 0);
    buffer_append(notes,
                  &(struct note){(uintptr_t)code, size, address, hash_bytes(page, sizeof page)},
                  sizeof(struct note));
}

static int free_notes(lua_State *lua) {
    buffer_free(lua_touserdata(lua, 1));
    bound_host(lua)->on_translation = NULL;
    return 0;
}

static int note_translations(lua_State *lua) {
    struct host *host = bound_host(lua);
    if (!host->on_translation) {
        host->translation_context =
            memset(lua_newuserdatauv(lua, sizeof(struct buffer), 0), 0, sizeof(struct buffer));
        host->on_translation = take_note;
        define_class(lua, notes_key, (const luaL_Reg[]){{"close", free_notes}, {0}});
        luaL_setmetatable(lua, notes_key);
        luaL_ref(lua, LUA_REGISTRYINDEX);
    }
    lua_pushinteger(lua, getpid());
    return 1;
}

static int take_translations(lua_State *lua) {
    struct buffer *notes = bound_host(lua)->translation_context;
    lua_newtable(lua);
    for (size_t i = 0; notes && i < notes->size / sizeof(struct note); i++) {
        const struct note *note = (const struct note *)notes->bytes + i;
        lua_newtable(lua);
        set_integer(lua, "code", note->code);
        set_integer(lua, "size", note->size);
        set_integer(lua, "address", note->address);
        set_hash(lua, "page", note->page);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    if (notes)
        notes->size = 0;
    return 1;
}

void bind_profile(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"note_translations", note_translations}, {"take_translations", take_translations}, {0}};
    luaL_setfuncs(lua, functions, 0);
}
