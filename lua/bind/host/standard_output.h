#pragma once

#include "lua/bind/bindings.h"

// Replaces `stdout`, so it must be called before Lua's `io` library is opened.
void standard_output_start(const struct host *host);

// For Lua: sets the status with which the process exits if it could not write its output.
int set_trouble_status(lua_State *lua);
