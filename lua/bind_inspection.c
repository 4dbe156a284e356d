// Looking at a machine, which never changes it.
#include "lua/bindings.h"
#include "vmm/program/threads.h"
#include "vmm/program/traps.h"

#include <stdlib.h>

static int clock_of(lua_State *lua) {
    const struct clock *clock = &check_machine_handle(lua, 1)->machine->state.clock;
    lua_pushinteger(lua, (lua_Integer)clock->now_ns);
    lua_pushinteger(lua, (lua_Integer)clock->exits);
    return 2;
}

static int identity(lua_State *lua) {
    const struct machine *machine = check_machine(lua, 1);
    lua_pushstring(lua, machine->engine->operations->name);
    push_hash(lua, machine->image->digest);
    return 2;
}

static int hashes(lua_State *lua) {
    struct machine_hashes hashes = machine_hashes(check_machine(lua, 1));
    push_hash(lua, hashes.state);
    push_hash(lua, hashes.memory);
    push_hash(lua, hashes.registers);
    return 3;
}

static int read_memory(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    uint64_t address = luaL_checkinteger(lua, 2), size = luaL_checkinteger(lua, 3);
    struct error error;
    if (!guest_can_access(machine, address, size, 0) &&
        !fail_unmapped(machine, "read", address, size, &error))
        raise_error(lua, "%s", error.message);
    luaL_Buffer bytes;
    guest_read(machine, address, luaL_buffinitsize(lua, &bytes, size), size, 0);
    luaL_pushresultsize(&bytes, size);
    return 1;
}

static int registers(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    struct process *process = &machine->state.program;
    const struct thread *thread = lua_isnoneornil(lua, 2)
                                      ? current_thread(process)
                                      : thread_find(process, luaL_checkinteger(lua, 2));
    if (!thread)
        raise_error(lua, "there is no thread %s", lua_tostring(lua, 2));
    struct buffer saved = {0};
    machine_synchronise(machine);
    fields_save(cpu_fields, &thread->cpu, &saved);
    push_fields(lua, cpu_fields, saved.bytes);
    buffer_free(&saved);
    return 1;
}

static int threads(lua_State *lua) {
    static const char *const statuses[] = {"ready", "sleeping", "waiting", "ended"};
    const struct state *state = &check_machine(lua, 1)->state;
    lua_newtable(lua);
    for (size_t i = 0; i < state->program.thread_count; i++) {
        const struct thread *thread = &state->program.threads[i];
        lua_newtable(lua);
        set_integer(lua, "number", thread->number);
        set_string(lua, "name", thread->name);
        set_string(lua, "status",
                   thread->status != THREAD_ENDED && thread->paused_until_ns > state->clock.now_ns
                       ? "paused"
                       : statuses[thread->status]);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    lua_pushinteger(lua, (lua_Integer)state->program.current + 1);
    return 2;
}

static int history(lua_State *lua) {
    static const char *const names[] = {"journal", "stdout", "stderr", NULL};
    const struct history **records =
        history_records(check_machine(lua, 1)->histories[luaL_checkoption(lua, 2, NULL, names)]);
    lua_newtable(lua);
    for (size_t i = 0; records[i]; i++) {
        lua_pushlstring(lua, (const char *)records[i]->bytes, records[i]->size);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    free(records);
    return 1;
}

static int symbol(lua_State *lua) {
    const struct symbols *symbols = check_machine(lua, 1)->image->executable->symbols;
    const struct symbol *found = symbols_by_name(symbols, luaL_checkstring(lua, 2));
    if (!found)
        return 0;
    lua_pushinteger(lua, (lua_Integer)found->address);
    lua_pushinteger(lua, (lua_Integer)found->size);
    return 2;
}

static int symbol_names(lua_State *lua) {
    const struct symbols *symbols = check_machine(lua, 1)->image->executable->symbols;
    lua_newtable(lua);
    for (size_t i = 0; i < symbols->count; i++) {
        lua_pushstring(lua, symbols->items[i].name);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static void set_instruction(lua_State *lua, struct machine *machine, uint64_t address) {
    struct decoded decoded;
    char text[256];
    if (!trap_decode(machine, address, &decoded))
        return;
    decoded_text(&decoded, text, sizeof text);
    set_string(lua, "text", text);
    set_string(lua, "mnemonic", ZydisMnemonicGetString(decoded.info.mnemonic));
    lua_pushboolean(lua,
                    !(regions_flags(&machine->state.program.regions, address) & REGION_SCANNED));
    lua_setfield(lua, -2, "generated");
}

static int locate(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    struct symbols *symbols = machine->image->executable->symbols;
    uint64_t address = luaL_checkinteger(lua, 2);
    const struct symbol *symbol = symbols_by_address(symbols, address);
    const char *file;
    int line;
    lua_newtable(lua);
    if (symbol) {
        set_string(lua, "symbol", symbol->name);
        set_integer(lua, "offset", address - symbol->address);
    }
    if (symbols_line(symbols, address, &file, &line)) {
        set_string(lua, "file", file);
        set_integer(lua, "line", line);
    }
    set_instruction(lua, machine, address);
    return 1;
}

void bind_inspection(lua_State *lua) {
    static const luaL_Reg methods[] = {
        {"clock", clock_of},
        {"identity", identity},
        {"hashes", hashes},
        {"read", read_memory},
        {"registers", registers},
        {"threads", threads},
        {"history", history},
        {"symbol", symbol},
        {"symbol_names", symbol_names},
        {"locate", locate},
        {0},
    };
    define_class(lua, MACHINE_CLASS, methods);
}
