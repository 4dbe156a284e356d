// Lets Lua build a disk image, as a tree in the host's store. Each write starts at a page boundary,
// and the rest of its last page is filled with zeros.
#include "lua/bind/bindings.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { BATCH_PAGES = 64, BATCH_BYTES = BATCH_PAGES * PAGE_BYTES };

static int create_disk(lua_State *lua) {
    *(store_id *)lua_newuserdatauv(lua, sizeof(store_id), 0) = 0;
    luaL_setmetatable(lua, DISK_CLASS);
    return 1;
}

static int close_disk(lua_State *lua) {
    tree_replace(bound_host(lua)->store, luaL_checkudata(lua, 1, DISK_CLASS), 0);
    return 0;
}

static uint64_t check_offset(lua_State *lua) {
    uint64_t offset = luaL_checkinteger(lua, 2);
    luaL_argcheck(lua, offset % PAGE_BYTES == 0 && offset / PAGE_BYTES < TREE_PAGES / 2, 2,
                  "not the start of a page");
    return offset;
}

static void write_batch(lua_State *lua, uint64_t offset, uint8_t batch[BATCH_BYTES], size_t size) {
    struct store *store = bound_host(lua)->store;
    store_id *root = luaL_checkudata(lua, 1, DISK_CLASS);
    struct page_change changes[BATCH_PAGES];
    size_t count = page_ceiling(size) / PAGE_BYTES;
    memset(batch + size, 0, page_ceiling(size) - size);
    for (size_t i = 0; i < count; i++)
        changes[i] = (struct page_change){offset / PAGE_BYTES + i, batch + i * PAGE_BYTES, 0};
    tree_replace(store, root, tree_update(store, *root, changes, count));
}

static int write_bytes(lua_State *lua) {
    uint64_t offset = check_offset(lua);
    size_t size;
    const char *bytes = luaL_checklstring(lua, 3, &size);
    uint8_t batch[BATCH_BYTES];
    for (size_t done = 0; done < size; done += BATCH_BYTES) {
        size_t part = min64(size - done, BATCH_BYTES);
        write_batch(lua, offset + done, memcpy(batch, bytes + done, part), part);
    }
    return 0;
}

// Returns NULL, or why it failed.
static const char *copy_from(lua_State *lua, int file, uint64_t offset, uint64_t size) {
    uint8_t batch[BATCH_BYTES];
    for (uint64_t done = 0; done < size; done += BATCH_BYTES) {
        size_t part = min64(size - done, BATCH_BYTES);
        for (size_t held = 0; held < part;) {
            ssize_t got = read(file, batch + held, part - held);
            if (got == 0)
                return "it became shorter while it was read";
            if (got < 0 && errno != EINTR)
                return strerror(errno);
            held += got > 0 ? got : 0;
        }
        write_batch(lua, offset + done, batch, part);
    }
    return NULL;
}

static int copy_file(lua_State *lua) {
    luaL_checkudata(lua, 1, DISK_CLASS);
    uint64_t offset = check_offset(lua), size = luaL_checkinteger(lua, 4);
    const char *path = luaL_checkstring(lua, 3);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    const char *failure = file < 0 ? strerror(errno) : copy_from(lua, file, offset, size);
    if (file >= 0)
        close(file);
    if (failure)
        raise_error(lua, "cannot put '%s' into the guest: %s", path, failure);
    return 0;
}

void bind_disk(lua_State *lua) {
    static const luaL_Reg methods[] = {{"write", write_bytes},
                                       {"copy", copy_file},

                                       {"close", close_disk},
                                       {0}};
    define_class(lua, DISK_CLASS, methods);
    lua_pushcfunction(lua, create_disk);
    lua_setfield(lua, -2, "disk");
}
