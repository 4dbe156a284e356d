// Gives Lua TCP sockets, on the loopback interface only.
#include "lua/bind/bindings.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#define SOCKET_CLASS "dejavm.core.socket"

static int *push_socket(lua_State *lua) {
    int *descriptor = lua_newuserdatauv(lua, sizeof *descriptor, 0);
    *descriptor = -1;
    luaL_setmetatable(lua, SOCKET_CLASS);
    return descriptor;
}

static int check_socket(lua_State *lua) {
    return *(int *)luaL_checkudata(lua, 1, SOCKET_CLASS);
}

static int close_socket(lua_State *lua) {
    int *descriptor = luaL_checkudata(lua, 1, SOCKET_CLASS);
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    return 0;
}

static int listen_on(lua_State *lua) {
    lua_Integer port = luaL_checkinteger(lua, 1);
    luaL_argcheck(lua, port >= 0 && port <= UINT16_MAX, 1, "not a port");
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int *listener = push_socket(lua);
    *listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*listener < 0 || setsockopt(*listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(*listener, (struct sockaddr *)&address, sizeof address) || listen(*listener, 1) ||
        getsockname(*listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}))
        raise_error(lua, "cannot listen on port %lld: %s", port, strerror(errno));
    lua_pushinteger(lua, ntohs(address.sin_port));
    return 2;
}

static bool is_readable(lua_State *lua, bool waits) {
    struct pollfd watched = {.fd = check_socket(lua), .events = POLLIN};
    int ready;
    while ((ready = poll(&watched, 1, waits ? -1 : 0)) < 0 && errno == EINTR)
        if (bound_host(lua)->out_of_time)
            time_out(lua);
    return ready != 0;
}

static int accept_one(lua_State *lua) {
    is_readable(lua, true);
    int *peer = push_socket(lua);
    *peer = accept4(check_socket(lua), NULL, NULL, SOCK_CLOEXEC);
    if (*peer < 0)
        raise_error(lua, "cannot accept a connection: %s", strerror(errno));
    setsockopt(*peer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return 1;
}

static int receive(lua_State *lua) {
    char bytes[16 << 10];
    ssize_t size = 0;
    if (is_readable(lua, lua_toboolean(lua, 2)) &&
        (size = recv(check_socket(lua), bytes, sizeof bytes, 0)) <= 0)
        return 0;
    lua_pushlstring(lua, bytes, size);
    return 1;
}

bool send_all(int descriptor, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(descriptor, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += sent > 0 ? sent : 0;
    }
    return true;
}

// A peer that has gone shows at the next receive.
static int send_bytes(lua_State *lua) {
    size_t size;
    const char *bytes = luaL_checklstring(lua, 2, &size);
    send_all(check_socket(lua), bytes, size);
    return 0;
}

void bind_socket(lua_State *lua) {
    static const luaL_Reg methods[] = {{"close", close_socket},
                                       {"accept", accept_one},
                                       {"receive", receive},
                                       {"send", send_bytes},
                                       {0}};
    define_class(lua, SOCKET_CLASS, methods);
    lua_pushcfunction(lua, listen_on);
    lua_setfield(lua, -2, "listen");
}
