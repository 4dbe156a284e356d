// What Lua's own library lacks for reading and making directories of the host. A failure gives nil,
// a message and errno, as in `io`.
#include "lua/bind/bindings.h"
#include "lua/bind/host/standard_output.h"
#include "vmm/storage/replacement.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *kind_name(mode_t mode) {
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "link" : "other";
}

static uint64_t time_of(const struct stat *status) {
    return status->st_mtim.tv_sec * SECOND_NS + status->st_mtim.tv_nsec;
}

// Of a symbolic link itself, not of its target.
static int file_status(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1);
    struct stat status;
    char target[PATH_MAX] = "";
    if (lstat(path, &status) ||
        (S_ISLNK(status.st_mode) && readlink(path, target, sizeof target - 1) < 0))
        return luaL_fileresult(lua, false, path);
    lua_createtable(lua, 0, 9);
    set_string(lua, "kind", kind_name(status.st_mode));
    set_integer(lua, "mode", status.st_mode & ALLPERMS);
    lua_pushfstring(lua, "%I:%I", (lua_Integer)status.st_dev, (lua_Integer)status.st_ino);
    lua_setfield(lua, -2, "identity");
    set_integer(lua, "size", status.st_size);
    set_integer(lua, "time_ns", time_of(&status));
    set_integer(lua, "links", status.st_nlink);
    set_integer(lua, "user", status.st_uid);
    set_integer(lua, "group", status.st_gid);
    set_string(lua, "target", S_ISLNK(status.st_mode) ? target : NULL);
    return 1;
}

static int compare_names(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int is_child(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int list_directory(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1);
    struct dirent **entries;
    int count = scandir(path, &entries, is_child, compare_names);
    if (count < 0)
        return luaL_fileresult(lua, false, path);
    lua_createtable(lua, count, 0);
    lua_createtable(lua, count, 0);
    for (int i = 0; i < count; i++) {
        lua_pushstring(lua, entries[i]->d_name);
        lua_rawseti(lua, -3, i + 1);
        lua_pushstring(lua, entries[i]->d_type ? kind_name(DTTOIF(entries[i]->d_type)) : "unknown");
        lua_rawseti(lua, -2, i + 1);
        free(entries[i]);
    }
    free(entries);
    return 2;
}

// Follows no link at the path's end, and does not wait if a pipe has taken the file's place.
static int read_part(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1);
    const off_t offset = luaL_checkinteger(lua, 2);
    const size_t size = luaL_checkinteger(lua, 3);
    luaL_Buffer content;
    char *bytes = luaL_buffinitsize(lua, &content, size);
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return luaL_fileresult(lua, false, path);
    size_t done = 0;
    ssize_t part = 1;
    while (done < size &&
           ((part = pread(file, bytes + done, size - done, offset + (off_t)done)) > 0 ||
            (part < 0 && errno == EINTR)))
        done += part > 0 ? part : 0;
    const int problem = errno;
    close(file);
    errno = problem;
    if (part < 0)
        return luaL_fileresult(lua, false, path);
    luaL_pushresultsize(&content, done);
    return 1;
}

static int make_link(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 2);
    return luaL_fileresult(lua, symlink(luaL_checkstring(lua, 1), path) == 0, path);
}

static int set_mode(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1);
    return luaL_fileresult(lua, chmod(path, luaL_checkinteger(lua, 2)) == 0, path);
}

static int is_writable(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1);
    return luaL_fileresult(lua, access(path, W_OK) == 0, path);
}

static int real_path(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1);
    char real[PATH_MAX];
    if (!realpath(path, real))
        return luaL_fileresult(lua, false, path);
    lua_pushstring(lua, real);
    return 1;
}

static int make_directory(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1);
    return luaL_fileresult(lua, mkdir(path, 0777) == 0, path);
}

// Its name is the argument and six more characters.
static int make_private_directory(lua_State *lua) {
    const char *prefix = luaL_checkstring(lua, 1);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%sXXXXXX", prefix);
    if (!mkdtemp(path))
        return luaL_fileresult(lua, false, prefix);
    lua_pushstring(lua, path);
    return 1;
}

static int replace_file(lua_State *lua) {
    size_t size;
    const char *path = luaL_checkstring(lua, 1), *bytes = luaL_checklstring(lua, 2, &size);
    struct replacement file;
    struct error error;
    if (!replacement_start(&file, path, &error))
        raise_error(lua, "%s", error.message);
    replacement_write(&file, bytes, size);
    if (!replacement_finish(&file, &error))
        raise_error(lua, "%s", error.message);
    return 0;
}

#define REPLACEMENT_CLASS "dejavm.core.replacement"

static int push_failure(lua_State *lua, const struct error *error) {
    lua_pushnil(lua);
    lua_pushstring(lua, error->message);
    return 2;
}

static int start_replacement(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1);
    struct replacement *file = lua_newuserdatauv(lua, sizeof *file, 0);
    struct error error;
    if (!replacement_start(file, path, &error))
        return push_failure(lua, &error);
    luaL_setmetatable(lua, REPLACEMENT_CLASS);
    return 1;
}

// One that has ended has no path.
static struct replacement *check_replacement(lua_State *lua) {
    struct replacement *file = luaL_checkudata(lua, 1, REPLACEMENT_CLASS);
    luaL_argcheck(lua, file->path, 1, "has ended");
    return file;
}

static int write_replacement(lua_State *lua) {
    struct replacement *file = check_replacement(lua);
    size_t size;
    const char *bytes = luaL_checklstring(lua, 2, &size);
    replacement_write(file, bytes, size);
    errno = file->problem;
    return luaL_fileresult(lua, !file->problem, NULL);
}

static int skip_replacement(lua_State *lua) {
    struct replacement *file = check_replacement(lua);
    replacement_skip(file, luaL_checkinteger(lua, 2));
    errno = file->problem;
    return luaL_fileresult(lua, !file->problem, NULL);
}

static int finish_replacement(lua_State *lua) {
    struct replacement *file = check_replacement(lua);
    struct error error;
    bool is_written = replacement_finish(file, &error);
    file->path = NULL;
    return is_written ? luaL_fileresult(lua, true, NULL) : push_failure(lua, &error);
}

static int close_replacement(lua_State *lua) {
    struct replacement *file = luaL_checkudata(lua, 1, REPLACEMENT_CLASS);
    if (file->path)
        replacement_abandon(file);
    file->path = NULL;
    return 0;
}

static int replacement_problem(lua_State *lua) {
    struct replacement file;
    struct error error;
    if (!replacement_start(&file, luaL_checkstring(lua, 1), &error)) {
        lua_pushstring(lua, error.message);
        return 1;
    }
    replacement_abandon(&file);
    return 0;
}

void bind_files(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"file_status", file_status},
        {"list_directory", list_directory},
        {"read_part", read_part},
        {"make_link", make_link},
        {"set_mode", set_mode},
        {"is_writable", is_writable},
        {"real_path", real_path},
        {"make_directory", make_directory},
        {"make_private_directory", make_private_directory},
        {"replace_file", replace_file},
        {"replacement_problem", replacement_problem},
        {"start_replacement", start_replacement},
        {"set_trouble_status", set_trouble_status},
        {0},
    };
    static const luaL_Reg methods[] = {{"write", write_replacement},
                                       {"skip", skip_replacement},
                                       {"finish", finish_replacement},
                                       {"close", close_replacement},
                                       {0}};
    define_class(lua, REPLACEMENT_CLASS, methods);
    luaL_setfuncs(lua, functions, 0);
}
