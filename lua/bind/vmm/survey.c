// Lets the explorer survey a run, in order to pick a point for a preemption; see
// vmm/probes/survey.h.
#include "lua/bind/bindings.h"

#include "vmm/probes/survey.h"

// The survey must end before an error leaves this function.
static int run_survey(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    uint64_t seed = luaL_checkinteger(lua, 2), steps = luaL_checkinteger(lua, 3);
    luaL_checktype(lua, 4, LUA_TFUNCTION);
    uint64_t address = luaL_optinteger(lua, 5, 0), word = luaL_optinteger(lua, 6, 0);
    luaL_argcheck(lua, machine_counts(machine) && !machine->engine->watch, 1, "cannot be surveyed");
    struct survey_choice choice;
    struct survey *survey = survey_start(machine, seed, steps, word);
    int status;
    do {
        lua_settop(lua, 4);
        lua_pushvalue(lua, 4);
        status = lua_pcall(lua, 0, 1, 0);
    } while (status == LUA_OK && lua_toboolean(lua, -1) && !survey_is_full(survey));
    bool is_full = survey_is_full(survey), is_found = survey_finish(survey, address, &choice);
    if (status != LUA_OK)
        return lua_error(lua);
    lua_pushboolean(lua, is_full);
    if (!is_found)
        return 1;
    lua_pushinteger(lua, (lua_Integer)choice.position);
    lua_pushinteger(lua, machine_is_linux(machine) ? 1 : (lua_Integer)choice.thread);
    lua_pushinteger(lua, (lua_Integer)choice.address);
    lua_pushinteger(lua, (lua_Integer)choice.word);
    return 5;
}

void bind_survey(lua_State *lua) {
    static const luaL_Reg methods[] = {{"survey", run_survey}, {0}};
    define_class(lua, MACHINE_CLASS, methods);
}
