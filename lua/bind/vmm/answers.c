// Gives Lua the answers about files (vmm/files/answers.h), and makes a Lua function their source.
#include "lua/bind/bindings.h"

#include "vmm/base/allocate.h"
#include "vmm/files/sharing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>

// A source is called in the middle of a run, so it has a Lua thread of its own. The function is at
// the bottom of that thread's stack, and the last answer above it.
struct lua_source {
    lua_State *thread;
    int reference; // Keeps the thread from being collected.
    struct answers *answers;
    LIST_ENTRY(lua_source) link;
};

static LIST_HEAD(, lua_source) sources;

static struct answers **push_answers(lua_State *lua, struct answers *answers) {
    struct answers **handle = lua_newuserdatauv(lua, sizeof(void *), 0);
    *handle = answers_retain(answers);
    luaL_setmetatable(lua, ANSWERS_CLASS);
    return handle;
}

static struct answers *check_answers(lua_State *lua) {
    struct answers **handle = luaL_checkudata(lua, 1, ANSWERS_CLASS);
    luaL_argcheck(lua, *handle, 1, "closed");
    return *handle;
}

static int close_answers(lua_State *lua) {
    struct answers **handle = luaL_checkudata(lua, 1, ANSWERS_CLASS);
    answers_release(*handle);
    *handle = NULL;
    return 0;
}

static bool ask_lua(void *context, struct answers *answers, struct question question,
                    uint64_t *problem, struct buffer *bytes, struct error *error) {
    lua_State *lua = ((struct lua_source *)context)->thread;
    lua_settop(lua, 1);
    struct answers **handle = push_answers(lua, answers);
    lua_pushvalue(lua, 1);
    lua_pushvalue(lua, 2);
    lua_pushinteger(lua, (lua_Integer)question.kind);
    lua_pushinteger(lua, (lua_Integer)question.number);
    lua_pushstring(lua, question.path);
    const int status = lua_pcall(lua, 4, 1, 0);
    answers_release(*handle); // If the source kept it, the answers could never be freed.
    *handle = NULL;
    if (status != LUA_OK)
        return fail(error, "%s", lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "no answer");
    *problem = lua_isinteger(lua, -1) ? lua_tointeger(lua, -1) : 0;
    *bytes = to_bytes(lua, -1);
    return true;
}

static void release_source(void *context) {
    struct lua_source *source = context;
    LIST_REMOVE(source, link);
    luaL_unref(source->thread, LUA_REGISTRYINDEX, source->reference);
    free(source);
}

static int set_source(lua_State *lua) {
    struct answers *answers = check_answers(lua);
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    lua_State *thread = lua_newthread(lua);
    lua_sethook(thread, NULL, 0, 0);
    struct lua_source *source = allocate(sizeof *source);
    *source = (struct lua_source){thread, luaL_ref(lua, LUA_REGISTRYINDEX), answers, {0}};
    lua_pushvalue(lua, 2);
    lua_xmove(lua, thread, 1);
    LIST_INSERT_HEAD(&sources, source, link);
    answers_set_source(answers, (struct answer_source){ask_lua, release_source, source});
    return 0;
}

static int has_source(lua_State *lua) {
    lua_pushboolean(lua, check_answers(lua)->source.ask != NULL);
    return 1;
}

static void share_through(lua_State *lua, struct answers *answers, int descriptor) {
    if (descriptor < 0)
        raise_error(lua, "cannot share the guest's files between processes: %s", strerror(errno));
    sharing_start(answers, descriptor);
}

void share_all_answers(lua_State *lua) {
    struct lua_source *source;
    LIST_FOREACH(source, &sources, link)
    if (!source->answers->shared)
        share_through(lua, source->answers, memfd_create("dejavm-files", MFD_CLOEXEC));
}

static int share(lua_State *lua) {
    struct answers *answers = check_answers(lua);
    luaL_argcheck(lua, !answers->shared, 1, "shared already");
    share_through(lua, answers, fcntl((int)luaL_checkinteger(lua, 2), F_DUPFD_CLOEXEC, 0));
    return 0;
}

static int create(lua_State *lua) {
    struct answers *answers = answers_create(bound_host(lua)->store);
    push_answers(lua, answers);
    answers_release(answers);
    return 1;
}

static int count(lua_State *lua) {
    const struct answers *answers = check_answers(lua);
    lua_pushinteger(lua, (lua_Integer)answers->count);
    lua_pushinteger(lua, (lua_Integer)answers->early_count);
    return 2;
}

static int identity(lua_State *lua) {
    lua_pushlightuserdata(lua, check_answers(lua));
    return 1;
}

static int push_answer(lua_State *lua, const struct answer *answer) {
    if (!answer)
        return 0;
    lua_createtable(lua, 0, 6);
    set_integer(lua, "kind", answer->question.kind);
    set_integer(lua, "number", answer->question.number);
    set_string(lua, "path", answer->question.path);
    if (answer->problem) {
        set_integer(lua, "problem", answer->problem);
    } else if (answer->question.kind == ASK_PIECE) {
        set_integer(lua, "offset", answer->offset);
        set_integer(lua, "size", answer->size);
    } else {
        set_bytes(lua, "bytes", &(struct buffer){.bytes = answer->bytes, .size = answer->size});
    }
    return 1;
}

static int get(lua_State *lua) {
    const struct answers *answers = check_answers(lua);
    const uint64_t index = luaL_checkinteger(lua, 2) - 1;
    return push_answer(lua, index < answers->count ? answers->items[index] : NULL);
}

static struct question check_question(lua_State *lua) {
    return (struct question){luaL_checkinteger(lua, 2), luaL_checkinteger(lua, 3),
                             luaL_checkstring(lua, 4)};
}

static int find(lua_State *lua) {
    return push_answer(lua, answers_find(check_answers(lua), question_id(check_question(lua))));
}

static int ask(lua_State *lua) {
    struct error error;
    const struct answer *answer = answers_ask(check_answers(lua), check_question(lua), &error);
    if (!answer)
        raise_error(lua, "%s", error.message);
    return push_answer(lua, answer);
}

static int read_pages(lua_State *lua) {
    const struct answers *answers = check_answers(lua);
    const uint64_t offset = luaL_checkinteger(lua, 2), size = luaL_checkinteger(lua, 3);
    luaL_argcheck(lua, offset <= answers->pages_bytes && size <= answers->pages_bytes - offset, 3,
                  "beyond the last piece");
    luaL_Buffer bytes;
    answers_read(answers, offset, luaL_buffinitsize(lua, &bytes, size), size);
    luaL_pushresultsize(&bytes, size);
    return 1;
}

static int answers_of(lua_State *lua) {
    const struct image *image = luaL_testudata(lua, 1, SNAPSHOT_CLASS)
                                    ? check_snapshot(lua, 1)->image
                                    : check_machine_handle(lua, 1)->machine->image;
    return image->answers && push_answers(lua, image->answers);
}

static int notes(lua_State *lua) {
    push_bytes(lua, &check_snapshot(lua, 1)->image->notes);
    return 1;
}

void bind_answers(lua_State *lua) {
    static const luaL_Reg methods[] = {{"close", close_answers},
                                       {"set_source", set_source},
                                       {"has_source", has_source},
                                       {"share", share},
                                       {"count", count},
                                       {"identity", identity},
                                       {"get", get},
                                       {"find", find},
                                       {"ask", ask},
                                       {"read", read_pages},
                                       {0}};
    define_class(lua, ANSWERS_CLASS, methods);
    define_class(lua, MACHINE_CLASS, (const luaL_Reg[]){{"answers", answers_of}, {0}});
    define_class(lua, SNAPSHOT_CLASS,
                 (const luaL_Reg[]){{"answers", answers_of}, {"notes", notes}, {0}});
    lua_pushcfunction(lua, create);
    lua_setfield(lua, -2, "answers");
    set_integer(lua, "ALL_PARTS", ALL_PARTS);
    set_integer(lua, "PART_V3", PART_V3);
    lua_pushboolean(lua, host_features() == HOST_HAS_V3);
    lua_setfield(lua, -2, "HOST_HAS_V3");
}
