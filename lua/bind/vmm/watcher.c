// Gives the debugger what it needs of a machine: watched runs, the threads of Linux's main command,
// a program's executable, and edits that bypass the journal.
#include "lua/bind/bindings.h"

#include "vmm/base/allocate.h"
#include "vmm/probes/watcher.h"

#define WATCHER_CLASS "dejavm.core.watcher"

static struct watcher *check_watcher(lua_State *lua) {
    return luaL_checkudata(lua, 1, WATCHER_CLASS);
}

static int create(lua_State *lua) {
    bool follows_command = lua_toboolean(lua, 1);
    struct watcher *watcher = lua_newuserdatauv(lua, sizeof *watcher, 0);
    *watcher = (struct watcher){.follows_command = follows_command};
    luaL_setmetatable(lua, WATCHER_CLASS);
    return 1;
}

static int close_watcher(lua_State *lua) {
    watcher_free(check_watcher(lua));
    return 0;
}

static void read_points(lua_State *lua, int query, struct watch *watch) {
    watch->breakpoints.count = watch->watchpoints.count = 0;
    int top = lua_gettop(lua);
    if (lua_getfield(lua, query, "points") == LUA_TTABLE)
        for (lua_pushnil(lua); lua_next(lua, top + 1); lua_settop(lua, top + 2)) {
            struct watchpoint point = {get_integer(lua, top + 3, "address", 0),
                                       get_integer(lua, top + 3, "size", 0),
                                       (get_boolean(lua, top + 3, "reads") ? RIGHT_READ : 0) |
                                           (get_boolean(lua, top + 3, "writes") ? RIGHT_WRITE : 0)};
            if (point.rights)
                APPEND(watch->watchpoints, point);
            else
                APPEND(watch->breakpoints, point.address);
        }
    lua_settop(lua, top);
}

static struct watch_query read_query(lua_State *lua, int table) {
    uint64_t needed_byte = get_integer(lua, table, "needs", NO_ADDRESS);
    unsigned right = get_boolean(lua, table, "needs_to_write") ? RIGHT_WRITE : RIGHT_READ;
    return (struct watch_query){.stops = get_boolean(lua, table, "stops"),
                                .thread = get_integer(lua, table, "thread", 0),
                                .awaits_thread = get_boolean(lua, table, "awaits"),
                                .excuses_thread = get_boolean(lua, table, "excuses"),
                                .passed_start = get_integer(lua, table, "passed_start", 0),
                                .passed_size = get_integer(lua, table, "passed_size", 0),
                                .needed_byte = needed_byte,
                                .needed_right = needed_byte == NO_ADDRESS ? 0 : right};
}

static void push_sighting(lua_State *lua, const struct sighting *sighting) {
    static const char *const names[SIGHTING_KINDS] = {
        [SIGHTING_BREAKPOINT] = "breakpoint",
        [SIGHTING_WATCHPOINT] = "watchpoint",
        [SIGHTING_ARRIVAL] = "arrival",
        [SIGHTING_PROGRAM] = "program",
        [SIGHTING_STEP] = "step",
        [SIGHTING_DIVERSION] = "diversion",
    };
    if (sighting->kind == SIGHTING_NONE) {
        lua_pushnil(lua);
        return;
    }
    lua_newtable(lua);
    set_string(lua, "kind", names[sighting->kind]);
    set_integer(lua, "position", sighting->position);
    set_integer(lua, "thread", sighting->thread);
    set_integer(lua, "address", sighting->address);
    if (sighting->rights)
        set_string(lua, "access",
                   sighting->rights == RIGHT_WRITE  ? "write"
                   : sighting->rights == RIGHT_READ ? "read"
                                                    : "any");
}

static int watch_call(lua_State *lua) {
    struct watcher *watcher = check_watcher(lua);
    struct machine *machine = check_machine(lua, 2);
    luaL_checktype(lua, 3, LUA_TTABLE);
    luaL_argcheck(lua, machine->engine->operations->counts_instructions, 2, "cannot count");
    luaL_argcheck(lua, machine_is_linux(machine) || !watcher->follows_command, 2, "not Linux");
    struct watch_query query = read_query(lua, 3);
    read_points(lua, 3, &watcher->watch);
    luaL_checktype(lua, 4, LUA_TFUNCTION);
    watcher_attach(watcher, machine, query);
    int status = lua_pcall(lua, lua_gettop(lua) - 4, 1, 0);
    watcher_detach(watcher);
    if (status != LUA_OK)
        return lua_error(lua);
    push_sighting(lua, &watcher->sighting);
    push_sighting(lua, &watcher->last_step);
    return 3;
}

static int save(lua_State *lua) {
    const struct followed_process *followed = &check_watcher(lua)->followed;
    lua_pushlstring(lua, (const char *)&followed->facts, sizeof followed->facts);
    lua_pushlstring(lua, (const char *)followed->threads.items,
                    followed->threads.count * sizeof *followed->threads.items);
    lua_concat(lua, 2);
    return 1;
}

static int restore(lua_State *lua) {
    struct followed_process *followed = &check_watcher(lua)->followed;
    size_t size;
    const char *saved = luaL_checklstring(lua, 2, &size);
    luaL_argcheck(lua, size >= sizeof followed->facts, 2, "too short");
    memcpy(&followed->facts, saved, sizeof followed->facts);
    followed->threads.count = 0;
    struct followed_thread thread;
    for (size_t at = sizeof followed->facts; at + sizeof thread <= size; at += sizeof thread) {
        memcpy(&thread, saved + at, sizeof thread);
        APPEND(followed->threads, thread);
    }
    return 0;
}

static int threads(lua_State *lua) {
    const struct followed_process *followed = &check_watcher(lua)->followed;
    lua_newtable(lua);
    for (size_t i = 0; i < followed->threads.count; i++) {
        lua_pushinteger(lua, (lua_Integer)followed->threads.items[i].number);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    if (!followed->facts.running)
        return 1;
    lua_pushinteger(lua, (lua_Integer)followed->facts.running);
    return 2;
}

static int registers(lua_State *lua) {
    const struct followed_thread *thread =
        followed_find_thread(&check_watcher(lua)->followed, luaL_checkinteger(lua, 2));
    luaL_argcheck(lua, thread, 2, "no such thread");
    struct buffer saved = {0};
    fields_save(cpu_fields, ALL_PARTS, &thread->cpu, &saved);
    push_fields(lua, cpu_fields, ALL_PARTS, saved.bytes);
    buffer_free(&saved);
    return 1;
}

struct field_change {
    const char *name, *bytes;
    size_t size;
};

static void replace_field(void *context, const char *name, const uint8_t *value, size_t size) {
    const struct field_change *change = context;
    if (strcmp(name, change->name) == 0)
        memcpy((uint8_t *)value, change->bytes, min64(size, change->size));
}

static int set_register(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    struct cpu *cpu = machine_cpu_of(machine, luaL_checkinteger(lua, 2));
    luaL_argcheck(lua, cpu, 2, "no such thread");
    struct field_change change = {.name = luaL_checkstring(lua, 3)};
    change.bytes = luaL_checklstring(lua, 4, &change.size);
    struct buffer saved = {0};
    machine_synchronise(machine);
    fields_save(cpu_fields, ALL_PARTS, cpu, &saved);
    fields_visit(cpu_fields, ALL_PARTS, saved.bytes, replace_field, &change);
    fields_restore(cpu_fields, ALL_PARTS, cpu, saved.bytes);
    buffer_free(&saved);
    return 0;
}

static int set_count(lua_State *lua) {
    check_machine(lua, 1)->progress.instructions = luaL_checkinteger(lua, 2);
    return 0;
}

static int executable(lua_State *lua) {
    const struct image *image = check_machine(lua, 1)->image;
    luaL_argcheck(lua, image->guest == &program_guest, 1, "not a program guest");
    const struct executable *program = program_image(image)->executable;
    lua_newtable(lua);
    set_bytes(lua, "bytes", &program->file);
    set_bytes(lua, "arguments", &program_image(image)->arguments);
    set_integer(lua, "entry", program->entry);
    set_integer(lua, "headers", program->headers_address);
    set_integer(lua, "header_count", program->header_count);
    return 1;
}

void bind_watcher(lua_State *lua) {
    static const luaL_Reg methods[] = {
        {"close", close_watcher},
        {"call", watch_call},
        {"save", save},
        {"restore", restore},
        {"threads", threads},
        {"registers", registers},
        {0},
    };
    static const luaL_Reg machine_methods[] = {
        {"set_register", set_register},
        {"set_count", set_count},
        {"executable", executable},
        {0},
    };
    define_class(lua, WATCHER_CLASS, methods);
    define_class(lua, MACHINE_CLASS, machine_methods);
    lua_pushcfunction(lua, create);
    lua_setfield(lua, -2, "watcher");
}
