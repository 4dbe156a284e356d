// Lets standard input be read more than once: by each of the checker's replicas, or by a program
// that is started again inside Linux. The input may be a pipe that never ends, so it is copied to a
// temporary file, the spool, only as it is used. A reader first takes what the spool has. Past its
// end, it reads the real input and appends what it gets.
#include "lua/bind/bindings.h"

#include "vmm/machine/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct reader {
    int spool;
    off_t position;
    off_t limit;   // 0 if other processes rely on the spool; or else it is given up at this size
    bool has_lost; // it has been given up
};

static bool keep(struct reader *reader, const char *bytes, size_t size) {
    const bool fits = !reader->limit || reader->position + (off_t)size <= reader->limit;
    if (fits && pwrite(reader->spool, bytes, size, reader->position) == (ssize_t)size)
        return true;
    reader->has_lost = reader->limit != 0;
    return reader->has_lost && ftruncate(reader->spool, 0) == 0;
}

static ssize_t read_spooled(void *cookie, char *bytes, size_t size) {
    struct reader *reader = cookie;
    if (reader->has_lost)
        return read(STDIN_FILENO, bytes, size);
    if (lockf(reader->spool, F_LOCK, 0))
        return -1;
    ssize_t got = pread(reader->spool, bytes, size, reader->position);
    if (got == 0 && (got = read(STDIN_FILENO, bytes, size)) > 0 && !keep(reader, bytes, got))
        got = -1;
    reader->position += got > 0 ? got : 0;
    return lockf(reader->spool, F_ULOCK, 0) ? -1 : got;
}

// Only what the spool holds can be gone back to.
static int seek_spooled(void *cookie, off64_t *position, int whence) {
    struct reader *reader = cookie;
    const off_t wanted = *position + (whence == SEEK_CUR ? reader->position : 0);
    if (reader->has_lost || whence == SEEK_END || wanted < 0 || wanted > reader->position) {
        errno = ESPIPE;
        return -1;
    }
    *position = reader->position = wanted;
    return 0;
}

void read_input_through(lua_State *lua, int spool, off_t limit) {
    static struct reader reader; // the C library uses it after Lua has been closed
    static char buffer[1 << 16];
    reader = (struct reader){.spool = spool, .limit = limit};
    stdin = fopencookie(&reader, "r",
                        (cookie_io_functions_t){.read = read_spooled, .seek = seek_spooled});
    setvbuf(stdin, buffer, _IOFBF, sizeof buffer);
    lua_getglobal(lua, "io");
    lua_getfield(lua, -1, "stdin");
    ((luaL_Stream *)luaL_checkudata(lua, -1, LUA_FILEHANDLE))->f = stdin;
    lua_pop(lua, 2);
}

static int create_spool(lua_State *lua) {
    int spool = memfd_create("dejavm-input", MFD_CLOEXEC);
    if (spool < 0)
        raise_error(lua, "cannot spool standard input: %s", strerror(errno));
    lua_pushinteger(lua, spool);
    return 1;
}

static int read_through(lua_State *lua) {
    read_input_through(lua, (int)luaL_checkinteger(lua, 1), luaL_checkinteger(lua, 2));
    return 0;
}

static int read_rest(lua_State *lua) {
    struct buffer bytes = {0};
    streams_read_rest(&bytes);
    push_bytes(lua, &bytes);
    buffer_free(&bytes);
    return 1;
}

void bind_input(lua_State *lua) {
    static const luaL_Reg functions[] = {{"create_spool", create_spool},
                                         {"read_input_through", read_through},
                                         {"read_rest_of_input", read_rest},
                                         {0}};
    luaL_setfuncs(lua, functions, 0);
}
