// Reading archives and compressed data, in any format that libarchive knows. A failure gives nil
// and a message.
#include "lua/bind/bindings.h"

#include <archive.h>
#include <archive_entry.h>

#define ARCHIVE_CLASS "dejavm.core.archive"

enum { BLOCK_BYTES = 256 << 10 };

static int push_failure(lua_State *lua, struct archive *archive) {
    const char *message = archive_error_string(archive);
    lua_pushnil(lua);
    lua_pushstring(lua, message ? message : "damaged data");
    return 2;
}

// Takes a path, or with "bytes" or "stream" the data itself. A stream is one nameless member.
static int open_archive(lua_State *lua) {
    enum { FROM_FILE, FROM_BYTES, FROM_STREAM };
    static const char *const origins[] = {"file", "bytes", "stream", NULL};
    size_t size;
    const char *source = luaL_checklstring(lua, 1, &size);
    int origin = luaL_checkoption(lua, 2, "file", origins);
    struct archive **handle = lua_newuserdatauv(lua, sizeof(void *), 1);
    struct archive *archive = *handle = archive_read_new();
    luaL_setmetatable(lua, ARCHIVE_CLASS);
    lua_pushvalue(lua, 1);
    lua_setiuservalue(lua, -2, 1); // libarchive keeps a pointer into the string
    archive_read_support_filter_all(archive);
    if (origin == FROM_STREAM) {
        archive_read_support_format_raw(archive);
    } else {
        archive_read_support_format_tar(archive);
        archive_read_support_format_ar(archive);
    }
    int result = origin == FROM_FILE ? archive_read_open_filename(archive, source, BLOCK_BYTES)
                                     : archive_read_open_memory(archive, source, size);
    return result < ARCHIVE_WARN ? push_failure(lua, archive) : 1;
}

static struct archive *check_archive(lua_State *lua) {
    struct archive **handle = luaL_checkudata(lua, 1, ARCHIVE_CLASS);
    luaL_argcheck(lua, *handle, 1, "closed");
    return *handle;
}

static const char *kind_name(struct archive_entry *entry) {
    if (archive_entry_hardlink(entry))
        return "hard link";
    mode_t type = archive_entry_filetype(entry);
    return type == AE_IFREG   ? "file"
           : type == AE_IFDIR ? "directory"
           : type == AE_IFLNK ? "link"
                              : "other";
}

// False after the last member.
static int next_member(lua_State *lua) {
    struct archive *archive = check_archive(lua);
    struct archive_entry *entry;
    int result = archive_read_next_header(archive, &entry);
    if (result == ARCHIVE_EOF) {
        lua_pushboolean(lua, false);
        return 1;
    }
    if ((result != ARCHIVE_OK && result != ARCHIVE_WARN) || !archive_entry_pathname(entry))
        return push_failure(lua, archive);
    const char *original = archive_entry_hardlink(entry);
    lua_createtable(lua, 0, 8);
    set_string(lua, "path", archive_entry_pathname(entry));
    set_string(lua, "kind", kind_name(entry));
    set_integer(lua, "mode", archive_entry_perm(entry));
    set_integer(lua, "time_ns",
                archive_entry_mtime(entry) * SECOND_NS + archive_entry_mtime_nsec(entry));
    set_integer(lua, "user", archive_entry_uid(entry));
    set_integer(lua, "group", archive_entry_gid(entry));
    set_string(lua, "target", original ? original : archive_entry_symlink(entry));
    return 1;
}

static int read_member(lua_State *lua) {
    struct archive *archive = check_archive(lua);
    luaL_Buffer content;
    luaL_buffinit(lua, &content);
    for (;;) {
        la_ssize_t size =
            archive_read_data(archive, luaL_prepbuffsize(&content, BLOCK_BYTES), BLOCK_BYTES);
        if (size < 0)
            return push_failure(lua, archive);
        if (size == 0)
            break;
        luaL_addsize(&content, size);
    }
    luaL_pushresult(&content);
    return 1;
}

static int close_archive(lua_State *lua) {
    struct archive **handle = luaL_checkudata(lua, 1, ARCHIVE_CLASS);
    archive_read_free(*handle);
    *handle = NULL;
    return 0;
}

void bind_archive(lua_State *lua) {
    static const luaL_Reg methods[] = {
        {"next", next_member}, {"read", read_member}, {"close", close_archive}, {0}};
    define_class(lua, ARCHIVE_CLASS, methods);
    lua_pushcfunction(lua, open_archive);
    lua_setfield(lua, -2, "open_archive");
}
