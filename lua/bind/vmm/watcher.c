// Gives the debugger what it needs of a machine: watched runs, the process that is followed in
// Linux, a program's executable and regions, and edits that bypass the journal.
#include "lua/bind/bindings.h"

#include "vmm/base/allocate.h"
#include "vmm/guests/program/process.h"
#include "vmm/probes/watcher.h"

#define WATCHER_CLASS "dejavm.core.watcher"

static struct watcher *check_watcher(lua_State *lua) {
    return luaL_checkudata(lua, 1, WATCHER_CLASS);
}

static int create(lua_State *lua) {
    const bool follows_command = lua_toboolean(lua, 1), ignores_layout = lua_toboolean(lua, 2);
    struct watcher *watcher = lua_newuserdatauv(lua, sizeof *watcher, 0);
    *watcher = (struct watcher){.follows_command = follows_command,
                                .followed.ignores_layout = ignores_layout};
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

static const char *const sighting_names[SIGHTING_KINDS + 1] = {
    [SIGHTING_NONE] = "none",
    [SIGHTING_BREAKPOINT] = "breakpoint",
    [SIGHTING_WATCHPOINT] = "watchpoint",
    [SIGHTING_ARRIVAL] = "arrival",
    [SIGHTING_PROGRAM] = "program",
    [SIGHTING_FORK] = "fork",
    [SIGHTING_RETURN] = "return",
    [SIGHTING_CALL] = "call",
    [SIGHTING_STEP] = "step",
    [SIGHTING_DIVERSION] = "diversion",
};

static void read_catches(lua_State *lua, int table, struct watch_query *query) {
    const int top = lua_gettop(lua), catches = top + 1;
    if (lua_getfield(lua, table, "catches") == LUA_TTABLE) {
        query->sees_forks = get_boolean(lua, catches, "forks");
        memset(query->caught_calls, get_boolean(lua, catches, "all_calls"),
               sizeof query->caught_calls);
        if (lua_getfield(lua, catches, "calls") == LUA_TTABLE)
            for (lua_pushnil(lua); lua_next(lua, catches + 1); lua_pop(lua, 1)) {
                const uint64_t number = lua_tointeger(lua, -1);
                if (number < SYSCALL_NUMBERS)
                    query->caught_calls[number] = true;
            }
        if (lua_getfield(lua, catches, "known") == LUA_TTABLE) {
            query->known.position = get_integer(lua, lua_gettop(lua), "position", 0);
            lua_getfield(lua, -1, "kind");
            query->known.kind = luaL_checkoption(lua, -1, NULL, sighting_names);
        }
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
                                .sees_kernel = get_boolean(lua, table, "sees_kernel"),
                                .needed_byte = needed_byte,
                                .needed_right = needed_byte == NO_ADDRESS ? 0 : right};
}

static void push_sighting(lua_State *lua, const struct sighting *sighting) {
    if (sighting->kind == SIGHTING_NONE) {
        lua_pushnil(lua);
        return;
    }
    lua_newtable(lua);
    set_string(lua, "kind", sighting_names[sighting->kind]);
    set_integer(lua, "position", sighting->position);
    set_integer(lua, "thread", sighting->thread);
    set_integer(lua, "address", sighting->address);
    set_integer(lua, "number", sighting->number);
    set_integer(lua, "called_at", sighting->called_at);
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
    read_catches(lua, 3, &query);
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

// The saved form is this, then the threads, and then the calls.
struct saved_head {
    struct followed_facts facts;
    size_t thread_count;
};

static int save(lua_State *lua) {
    const struct watcher *watcher = check_watcher(lua);
    const struct followed_process *followed = &watcher->followed;
    const struct saved_head head = {followed->facts, followed->threads.count};
    lua_pushlstring(lua, (const char *)&head, sizeof head);
    lua_pushlstring(lua, (const char *)followed->threads.items,
                    followed->threads.count * sizeof *followed->threads.items);
    lua_pushlstring(lua, (const char *)watcher->calls.items,
                    watcher->calls.count * sizeof *watcher->calls.items);
    lua_concat(lua, 3);
    return 1;
}

static int restore(lua_State *lua) {
    struct watcher *watcher = check_watcher(lua);
    struct followed_process *followed = &watcher->followed;
    struct saved_head head = {0};
    size_t size, at = sizeof head;
    const char *saved = luaL_optlstring(lua, 2, NULL, &size);
    luaL_argcheck(lua, !saved || size >= sizeof head, 2, "too short");
    if (saved)
        memcpy(&head, saved, sizeof head);
    followed->facts = head.facts;
    followed->threads.count = watcher->calls.count = 0;
    for (struct followed_thread thread;
         followed->threads.count < head.thread_count && at + sizeof thread <= size;
         at += sizeof thread) {
        memcpy(&thread, saved + at, sizeof thread);
        APPEND(followed->threads, thread);
    }
    for (struct watched_call call; at + sizeof call <= size; at += sizeof call) {
        memcpy(&call, saved + at, sizeof call);
        APPEND(watcher->calls, call);
    }
    return 0;
}

static int process(lua_State *lua) {
    const struct followed_facts *facts = &check_watcher(lua)->followed.facts;
    lua_newtable(lua);
    if (facts->pid)
        set_integer(lua, "pid", facts->pid);
    if (facts->has_exited)
        set_integer(lua, "status", facts->status);
    set_integer(lua, "left_at", facts->left_at);
    lua_pushboolean(lua, facts->is_fork != 0);
    lua_setfield(lua, -2, "is_fork");
    return 1;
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

// The fields of a CPU have no arrays, and those inside a struct go by their own names.
static void replace_field(const struct field *fields, uint8_t *object, const char *name,
                          const char *bytes, size_t size) {
    for (const struct field *field = fields; field->name; field++)
        if (field->members)
            replace_field(field->members, object + field->offset, name, bytes, size);
        else if (strcmp(field->name, name) == 0)
            memcpy(object + field->offset, bytes, min64(size, field->size));
}

static int set_register(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    struct cpu *cpu = machine_cpu_of(machine, luaL_checkinteger(lua, 2));
    luaL_argcheck(lua, cpu, 2, "no such thread");
    size_t size;
    const char *name = luaL_checkstring(lua, 3), *bytes = luaL_checklstring(lua, 4, &size);
    machine_synchronise(machine);
    replace_field(cpu_fields, (uint8_t *)cpu, name, bytes, size);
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
    const bool wants_bytes = lua_isnone(lua, 2) || lua_toboolean(lua, 2);
    lua_newtable(lua);
    if (wants_bytes)
        set_bytes(lua, "bytes", &program->file);
    set_bytes(lua, "arguments", &program_image(image)->arguments);
    set_integer(lua, "bias", program->bias);
    set_integer(lua, "entry", program->entry);
    set_integer(lua, "headers", program->headers_address);
    set_integer(lua, "header_count", program->header_count);
    return 1;
}

static int regions(lua_State *lua) {
    const struct machine *machine = check_machine(lua, 1);
    luaL_argcheck(lua, !machine_is_linux(machine), 1, "not a program guest");
    const struct process *program = machine_process(machine);
    lua_newtable(lua);
    for (size_t i = 0; i < program->regions.count; i++) {
        const struct region *region = &program->regions.items[i];
        const char rights[] = {region->flags & RIGHT_READ ? 'r' : '-',
                               region->flags & RIGHT_WRITE ? 'w' : '-',
                               region->flags & RIGHT_EXECUTE ? 'x' : '-',
                               region->flags & REGION_SHARED ? 's' : 'p', 0};
        lua_newtable(lua);
        set_integer(lua, "start", region->start);
        set_integer(lua, "finish", region->end);
        set_string(lua, "rights", rights);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    lua_pushinteger(lua, (lua_Integer)program->break_start);
    lua_pushinteger(lua, (lua_Integer)program->break_end);
    return 3;
}

void bind_watcher(lua_State *lua) {
    static const luaL_Reg methods[] = {
        {"close", close_watcher}, {"call", watch_call},
        {"save", save},           {"restore", restore},
        {"process", process},     {"threads", threads},
        {"registers", registers}, {0},
    };
    static const luaL_Reg machine_methods[] = {
        {"set_register", set_register},
        {"set_count", set_count},
        {"executable", executable},
        {"regions", regions},
        {0},
    };
    define_class(lua, WATCHER_CLASS, methods);
    define_class(lua, MACHINE_CLASS, machine_methods);
    lua_pushcfunction(lua, create);
    lua_setfield(lua, -2, "watcher");
}
