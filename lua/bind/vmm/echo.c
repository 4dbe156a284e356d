// Lets Lua hold the guest's output back while a program may yet be started again inside Linux; see
// vmm/machine/echo.h.
#include "vmm/machine/echo.h"
#include "lua/bind/bindings.h"

static int hold_output(lua_State *lua) {
    echo_hold(bound_host(lua));
    return 0;
}

static int tell(lua_State *lua) {
    echo_tell(bound_host(lua), luaL_checkstring(lua, 1));
    return 0;
}

static int release_output(lua_State *lua) {
    struct error error;
    if (!echo_release(bound_host(lua), &error))
        raise_error(lua, "%s", error.message);
    return 0;
}

static int start_output_again(lua_State *lua) {
    lua_pushboolean(lua, echo_start_again(bound_host(lua)));
    return 1;
}

static int finish_output(lua_State *lua) {
    struct error error;
    if (!echo_finish(bound_host(lua), &error))
        raise_error(lua, "%s", error.message);
    return 0;
}

void bind_echo(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"hold_output", hold_output},       {"tell", tell},
        {"release_output", release_output}, {"start_output_again", start_output_again},
        {"finish_output", finish_output},   {0}};
    luaL_setfuncs(lua, functions, 0);
}
