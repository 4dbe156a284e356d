// The methods that take, restore and compare snapshots, and the functions for the store that holds
// their pages.
#include "checker/memory_test.h"
#include "lua/bind/bindings.h"
#include "vmm/storage/snapshot_file.h"

struct snapshot **push_snapshot_handle(lua_State *lua) {
    struct snapshot **handle = lua_newuserdatauv(lua, sizeof(void *), 0);
    *handle = NULL;
    luaL_setmetatable(lua, SNAPSHOT_CLASS);
    return handle;
}

struct snapshot *check_snapshot(lua_State *lua, int index) {
    struct snapshot **handle = luaL_checkudata(lua, index, SNAPSHOT_CLASS);
    if (!*handle)
        raise_error(lua, "the snapshot is closed");
    return *handle;
}

static void forget_cost(struct machine *machine) {
    machine->cost = (struct snapshot_cost){0};
}

static int take(lua_State *lua) {
    struct machine *machine = check_machine_handle(lua, 1)->machine;
    const bool takes_cost = lua_toboolean(lua, 2);
    struct snapshot **handle = push_snapshot_handle(lua);
    const uint64_t bytes_before = machine->cost.work.new_bytes;
    *handle = snapshot_take(machine);
    const uint64_t added = machine->cost.work.new_bytes - bytes_before;
    if (takes_cost) {
        (*handle)->cost = machine->cost;
        forget_cost(machine);
    }
    // The collector cannot see the pages, and would let forgotten snapshots pile up.
    if (added >= 1 << 20 && lua_gc(lua, LUA_GCISRUNNING) == 1)
        lua_gc(lua, LUA_GCSTEP, (int)(added >> 14));
    return 1;
}

static int take_changed_count(lua_State *lua) {
    struct machine *machine = check_machine_handle(lua, 1)->machine;
    machine_commit(machine);
    lua_pushinteger(lua, (lua_Integer)machine->changed_pages);
    machine->changed_pages = 0;
    if (lua_toboolean(lua, 2))
        forget_cost(machine);
    return 1;
}

static int keep_recent(lua_State *lua) {
    struct machine *machine = check_machine_handle(lua, 1)->machine;
    snapshot_keep_as_recent(machine, snapshot_take(machine));
    return 0;
}

static int cost(lua_State *lua) {
    const struct snapshot_cost *own = &check_snapshot(lua, 1)->cost;
    bound_host(lua)->clock_was_read = true;
    lua_createtable(lua, 0, 10);
    set_integer(lua, "dirty_pages", own->work.dirty_pages);
    set_integer(lua, "changed_pages", own->work.changed_pages);
    set_integer(lua, "new_pages", own->work.new_pages);
    set_integer(lua, "new_nodes", own->work.new_nodes);
    set_integer(lua, "found_nodes", own->work.found_nodes);
    set_integer(lua, "bytes", own->work.new_bytes);
    set_integer(lua, "collect_ns", own->collect_ns);
    set_integer(lua, "pages_ns", own->work.pages_ns);
    set_integer(lua, "tree_ns", own->work.tree_ns);
    set_integer(lua, "state_ns", own->state_ns);
    return 1;
}

static int close_snapshot(lua_State *lua) {
    struct snapshot **handle = luaL_checkudata(lua, 1, SNAPSHOT_CLASS);
    if (*handle)
        snapshot_destroy(*handle);
    *handle = NULL;
    return 0;
}

static int restore(lua_State *lua) {
    struct error error;
    if (!snapshot_restore(check_snapshot(lua, 2), check_machine(lua, 1), &error))
        raise_error(lua, "%s", error.message);
    return 0;
}

static int push_branch(lua_State *lua, const struct snapshot *snapshot) {
    struct machine_options options = check_machine_options(lua, 2);
    struct machine_handle *handle = push_machine_handle(lua);
    struct error error;
    handle->machine = snapshot_branch(snapshot, &options, &error);
    if (!handle->machine)
        raise_error(lua, "%s", error.message);
    return 1;
}

static int branch(lua_State *lua) {
    return push_branch(lua, check_snapshot(lua, 1));
}

static int branch_recent(lua_State *lua) {
    const struct snapshot *recent = check_machine_handle(lua, 1)->machine->recent;
    return recent ? push_branch(lua, recent) : 0;
}

static int save(lua_State *lua) {
    struct error error;
    if (!snapshot_save(check_snapshot(lua, 1), luaL_checkstring(lua, 2), &error))
        raise_error(lua, "%s", error.message);
    return 0;
}

static int hash(lua_State *lua) {
    push_hash(lua, snapshot_hash(check_snapshot(lua, 1)));
    return 1;
}

static int image(lua_State *lua) {
    push_hash(lua, check_snapshot(lua, 1)->image->digest);
    return 1;
}

static int fields(lua_State *lua) {
    const struct snapshot *snapshot = check_snapshot(lua, 1);
    push_fields(lua, snapshot->image->guest->fields, snapshot->image->parts,
                snapshot->fields.bytes);
    return 1;
}

struct page_list {
    lua_State *lua;
    const struct snapshot *from;
    lua_Integer count;
};

// Without deduplication, different ids may hold equal pages.
static void list_page(void *context, uint64_t page, const uint8_t *bytes) {
    struct page_list *list = context;
    if (memcmp(bytes, tree_page(list->from->host->store, list->from->root, page), PAGE_BYTES) == 0)
        return;
    uint64_t address = page * PAGE_BYTES;
    lua_pushinteger(list->lua, (lua_Integer)address);
    lua_rawseti(list->lua, -2, ++list->count);
}

static int changed_pages(lua_State *lua) {
    const struct snapshot *from = check_snapshot(lua, 1), *to = check_snapshot(lua, 2);
    lua_newtable(lua);
    tree_diff(from->host->store, from->root, to->root, 0, TREE_PAGES, list_page,
              &(struct page_list){lua, from, 0});
    return 1;
}

static int first_unlike(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    uint64_t page = first_unlike_page(machine, check_snapshot(lua, 2), luaL_checkinteger(lua, 3));
    if (page == NO_PAGE)
        return 0;
    uint64_t address = page * PAGE_BYTES;
    lua_pushinteger(lua, (lua_Integer)address);
    lua_pushlstring(lua,
                    (const char *)machine->engine->operations->read_page(machine->engine, page),
                    PAGE_BYTES);
    return 2;
}

static int page(lua_State *lua) {
    const struct snapshot *snapshot = check_snapshot(lua, 1);
    uint64_t number = (uint64_t)luaL_checkinteger(lua, 2) / PAGE_BYTES % TREE_PAGES;
    lua_pushlstring(lua, (const char *)tree_page(snapshot->host->store, snapshot->root, number),
                    PAGE_BYTES);
    return 1;
}

static int push_stats(lua_State *lua, struct store_stats stats) {
    lua_createtable(lua, 0, 3);
    set_integer(lua, "pages", stats.pages);
    set_integer(lua, "nodes", stats.nodes);
    set_integer(lua, "bytes", stats.bytes);
    return 1;
}

static int stats(lua_State *lua) {
    return push_stats(lua, store_stats(bound_host(lua)->store));
}

static int weigh(lua_State *lua) {
    const size_t count = luaL_len(lua, 1);
    store_id *roots = lua_newuserdatauv(lua, count * sizeof *roots, 0);
    for (size_t i = 0; i < count; i++) {
        lua_geti(lua, 1, (lua_Integer)i + 1);
        roots[i] = check_snapshot(lua, -1)->root;
        lua_pop(lua, 1);
    }
    return push_stats(lua, store_weigh(bound_host(lua)->store, TREE_LEVELS, roots, count));
}

static int disk_address(lua_State *lua) {
    lua_pushinteger(lua, DISK_MEDIUM_BRANCH * BRANCH_PAGES * PAGE_BYTES);
    return 1;
}

static int set_sharing(lua_State *lua) {
    static const char *const names[] = {
        [SHARE_SUBTREES] = "subtrees", [SHARE_PAGES] = "pages", [SHARE_NOTHING] = "nothing", NULL};
    store_set_sharing(bound_host(lua)->store, luaL_checkoption(lua, 1, NULL, names));
    return 0;
}

void bind_snapshot(lua_State *lua) {
    static const luaL_Reg machine_methods[] = {
        {"snapshot", take},
        {"restore", restore},
        {"first_unlike_page", first_unlike},
        {"take_changed_count", take_changed_count},
        {"keep_recent", keep_recent},
        {"branch_recent", branch_recent},
        {0},
    };
    static const luaL_Reg methods[] = {
        {"close", close_snapshot},
        {"branch", branch},
        {"hash", hash},
        {"image", image},
        {"save", save},
        {"fields", fields},
        {"changed_pages", changed_pages},
        {"page", page},
        {"cost", cost},
        {0},
    };
    static const luaL_Reg functions[] = {{"store_stats", stats},
                                         {"weigh", weigh},
                                         {"disk_address", disk_address},
                                         {"set_sharing", set_sharing},
                                         {0}};
    define_class(lua, MACHINE_CLASS, machine_methods);
    define_class(lua, SNAPSHOT_CLASS, methods);
    luaL_setfuncs(lua, functions, 0);
}
