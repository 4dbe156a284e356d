// Converts recordings between their files and Lua tables, and has the methods with which a machine
// is recorded and replayed.
#include "lua/bind/bindings.h"

#include "vmm/base/allocate.h"
#include "vmm/machine/door.h"
#include "vmm/storage/recording_file.h"

#include <stdlib.h>

static void set_flag(lua_State *lua, const char *key, bool is_set) {
    if (!is_set)
        return;
    lua_pushboolean(lua, true);
    lua_setfield(lua, -2, key);
}

static void push_world(lua_State *lua, const struct world_end *world) {
    lua_newtable(lua);
    set_integer(lua, "time_ns", world->time_ns);
    set_hash(lua, "state", world->state);
    set_hash(lua, "memory", world->memory);
    set_hash(lua, "registers", world->registers);
}

// Lua takes over the interval's state.
static void push_interval(lua_State *lua, struct interval *interval) {
    lua_newtable(lua);
    if (interval->parent)
        set_integer(lua, "parent", interval->parent);
    set_flag(lua, "echo", interval->flags & INTERVAL_ECHOES);
    set_flag(lua, "is_before_input", interval->flags & INTERVAL_IS_BEFORE_INPUT);
    set_integer(lua, "entry_count", interval->end.entry_count);
    set_integer(lua, "time_ns", interval->end.time_ns);
    set_integer(lua, "exits", interval->end.exits);
    if (interval->end.instructions != UNCOUNTED)
        set_integer(lua, "instructions", interval->end.instructions);
    set_integer(lua, "rip", interval->end.rip);
    set_hash(lua, "hash", interval->end.hash);
    set_flag(lua, "begins_round", interval->flags & INTERVAL_BEGINS_ROUND);
    if (interval->flags & INTERVAL_HAS_LIFE) {
        set_bytes(lua, "node", &interval->life.node);
        set_integer(lua, "life", interval->life.number);
        set_integer(lua, "offset_ns", interval->life.offset_ns);
    }
    set_bytes(lua, "printed", &interval->printed);
    if (interval->state) {
        *push_snapshot_handle(lua) = interval->state;
        interval->state = NULL;
        lua_setfield(lua, -2, "state");
    }
}

static int load(lua_State *lua) {
    struct recording recording;
    struct error error;
    if (!recording_load(&recording, bound_host(lua), luaL_checkstring(lua, 1), &error))
        raise_error(lua, "%s", error.message);
    lua_newtable(lua);
    set_integer(lua, "status", recording.status);
    set_integer(lua, "seed", recording.seed);
    set_flag(lua, "is_script", recording.is_script);
    set_bytes(lua, "engine", &recording.engine);
    set_bytes(lua, "reason", &recording.reason);
    set_bytes(lua, "command", &recording.command);
    set_bytes(lua, "printed", &recording.printed);
    if (recording.has_world) {
        push_world(lua, &recording.world);
        if (recording.world_description.size)
            set_bytes(lua, "description", &recording.world_description);
        lua_setfield(lua, -2, "world");
    }
    lua_newtable(lua);
    for (size_t i = 0; i < recording.intervals.count; i++) {
        push_interval(lua, &recording.intervals.items[i]);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    lua_setfield(lua, -2, "intervals");
    *push_history_handle(lua) = history_retain(recording.entries);
    lua_setfield(lua, -2, "entries");
    recording_free(&recording);
    return 1;
}

static struct hash get_hash(lua_State *lua, int table, const char *key) {
    size_t size = 0;
    const char *digits = get_string(lua, table, key, &size);
    luaL_argcheck(lua, size == 32, 1, "lacks a hash");
    char high[17] = {0};
    memcpy(high, digits, 16);
    return (struct hash){strtoull(digits + 16, NULL, 16), strtoull(high, NULL, 16)};
}

// Reads an interval from a Lua table. Its buffers and its state still belong to Lua.
static struct interval borrow_interval(lua_State *lua, int table) {
    struct interval interval = {
        .parent = get_integer(lua, table, "parent", 0),
        .flags = (get_boolean(lua, table, "echo") ? INTERVAL_ECHOES : 0) |
                 (get_boolean(lua, table, "is_before_input") ? INTERVAL_IS_BEFORE_INPUT : 0) |
                 (get_boolean(lua, table, "begins_round") ? INTERVAL_BEGINS_ROUND : 0),
        .life = {borrow_bytes(lua, table, "node"), get_integer(lua, table, "life", 0),
                 (int64_t)get_integer(lua, table, "offset_ns", 0)},
        .end = {get_integer(lua, table, "entry_count", 0), get_integer(lua, table, "time_ns", 0),
                get_integer(lua, table, "exits", 0),
                get_integer(lua, table, "instructions", UNCOUNTED),
                get_integer(lua, table, "rip", 0), get_hash(lua, table, "hash")},
        .printed = borrow_bytes(lua, table, "printed"),
    };
    interval.flags |= interval.life.node.bytes && !interval.parent ? INTERVAL_HAS_LIFE : 0;
    if (lua_getfield(lua, table, "state") != LUA_TNIL)
        interval.state = check_snapshot(lua, -1);
    lua_pop(lua, 1);
    return interval;
}

static struct world_end get_world(lua_State *lua, int table) {
    return (struct world_end){get_integer(lua, table, "time_ns", 0), get_hash(lua, table, "state"),
                              get_hash(lua, table, "memory"), get_hash(lua, table, "registers")};
}

static int save(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    const char *path = luaL_checkstring(lua, 2);
    struct recording recording = {.status = get_integer(lua, 1, "status", 0),
                                  .seed = get_integer(lua, 1, "seed", 0),
                                  .is_script = get_boolean(lua, 1, "is_script"),
                                  .engine = borrow_bytes(lua, 1, "engine"),
                                  .reason = borrow_bytes(lua, 1, "reason"),
                                  .command = borrow_bytes(lua, 1, "command"),
                                  .printed = borrow_bytes(lua, 1, "printed")};
    recording.has_world = lua_getfield(lua, 1, "world") == LUA_TTABLE;
    if (recording.has_world) {
        recording.world = get_world(lua, lua_gettop(lua));
        recording.world_description = borrow_bytes(lua, lua_gettop(lua), "description");
    }
    struct history **entries = push_history_handle(lua);
    luaL_argcheck(lua, lua_getfield(lua, 1, "intervals") == LUA_TTABLE, 1, "needs intervals");
    recording.intervals.count = lua_rawlen(lua, -1);
    recording.intervals.items =
        lua_newuserdatauv(lua, recording.intervals.count * sizeof(struct interval), 0);
    for (size_t i = 0; i < recording.intervals.count; i++) {
        lua_rawgeti(lua, -2, (lua_Integer)i + 1);
        recording.intervals.items[i] = borrow_interval(lua, lua_gettop(lua));
        lua_getfield(lua, -1, "entries");
        size_t size;
        const char *packed = luaL_optlstring(lua, -1, "", &size);
        history_add(entries, packed, size);
        lua_pop(lua, 2);
    }
    recording.entries = *entries;
    struct error error;
    if (!recording_save(&recording, path, &error))
        raise_error(lua, "%s", error.message);
    return 0;
}

static int follow(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    size_t size;
    const char *packed = luaL_checklstring(lua, 2, &size);
    luaL_argcheck(lua, replay_unpack(&machine->replay, packed, size), 2, "malformed entries");
    machine->replay.first = luaL_optinteger(lua, 3, (lua_Integer)machine->progress.entries);
    machine->progress.diverged_at.is_set = false;
    return 0;
}

static int catch_up(lua_State *lua) {
    replay_catch_up(check_machine(lua, 1), luaL_checkinteger(lua, 2));
    return 0;
}

static int push_position(lua_State *lua, struct position position) {
    if (!position.is_set)
        return 0;
    lua_pushinteger(lua, (lua_Integer)position.time_ns);
    if (position.instructions == UNCOUNTED)
        return 1;
    lua_pushinteger(lua, (lua_Integer)position.instructions);
    return 2;
}

static int entries(lua_State *lua) {
    const struct progress *progress = &check_machine(lua, 1)->progress;
    lua_pushinteger(lua, (lua_Integer)progress->entries);
    return 1 + push_position(lua, progress->diverged_at);
}

static int entries_since(lua_State *lua) {
    struct buffer packed = {0};
    const struct machine *machine = check_machine(lua, 1);
    entries_pack(machine->histories[HISTORY_JOURNAL], machine->progress.entries,
                 luaL_checkinteger(lua, 2), &packed);
    push_bytes(lua, &packed);
    buffer_free(&packed);
    return 1;
}

static int first_read(lua_State *lua) {
    return push_position(lua, check_machine(lua, 1)->first_input_at);
}

static int abandoned_at(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    return machine->abandoned ? push_position(lua, machine->abandoned_at) : 0;
}

// The recorder labels each state with the number of the last interval that it has recorded on the
// way there.
static int interval_of(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    machine->progress.label = luaL_optinteger(lua, 2, (lua_Integer)machine->progress.label);
    lua_pushinteger(lua, (lua_Integer)machine->progress.label);
    return 1;
}

static int echo(lua_State *lua) {
    lua_pushboolean(lua, check_machine(lua, 1)->options.echo);
    return 1;
}

static int set_echo(lua_State *lua) {
    check_machine(lua, 1)->options.echo = lua_toboolean(lua, 2);
    return 0;
}

static int forget_output(lua_State *lua) {
    check_machine(lua, 1)->options.forgets_output = true;
    return 0;
}

static int streams(lua_State *lua) {
    const struct state *state = &check_machine(lua, 1)->state;
    for (size_t i = 0; i < COUNT_OF(state->streams); i++)
        lua_pushinteger(lua, (lua_Integer)state->streams[i].bytes);
    return COUNT_OF(state->streams);
}

static int input(lua_State *lua) {
    push_bytes(lua, &check_machine(lua, 1)->image->tape.held);
    return 1;
}

static int vary(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    luaL_checktype(lua, 2, LUA_TTABLE);
    luaL_argcheck(lua, machine->state.streams[0].bytes == 0, 1, "has read input");
    struct buffer new_input = borrow_bytes(lua, 2, "input"), job = borrow_bytes(lua, 2, "job");
    machine->image = image_vary(machine->image, &new_input, job.bytes ? &job : NULL);
    return 0;
}

void bind_recording(lua_State *lua) {
    static const luaL_Reg methods[] = {
        {"follow", follow},
        {"catch_up", catch_up},
        {"entries", entries},
        {"entries_since", entries_since},
        {"first_read", first_read},
        {"abandoned_at", abandoned_at},
        {"interval", interval_of},
        {"echo", echo},
        {"set_echo", set_echo},
        {"forget_output", forget_output},
        {"streams", streams},
        {"input", input},
        {"vary", vary},
        {0},
    };
    static const luaL_Reg functions[] = {{"load_recording", load}, {"save_recording", save}, {0}};
    define_class(lua, MACHINE_CLASS, methods);
    luaL_setfuncs(lua, functions, 0);
}
