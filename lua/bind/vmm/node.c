// The methods that a world needs of each of its machines: taking its events, and handling its data
// disk.
#include "lua/bind/bindings.h"

#include "vmm/machine/events.h"

// The events from the given index on, as one flat list with four values to an event, since a busy
// network makes many. Without an index, the machine then forgets them.
static int take_events(lua_State *lua) {
    struct history **events = &check_machine(lua, 1)->histories[HISTORY_EVENTS];
    const size_t first = luaL_optinteger(lua, 2, 0), count = history_count(*events);
    const bool forgets = lua_isnoneornil(lua, 2);
    if (first >= count)
        return 0;
    struct history_reader reader = {.history = *events};
    lua_newtable(lua);
    for (lua_Integer i = 0; first + i < count; i++) {
        struct record record = history_record(&reader, first + i);
        const struct event *event = (const struct event *)record.bytes;
        lua_pushlstring(lua, (const char *)(event + 1), record.size - sizeof *event);
        lua_pushinteger(lua, (lua_Integer)event->target);
        lua_pushinteger(lua, (lua_Integer)event->kind);
        lua_pushinteger(lua, (lua_Integer)event->time_ns);
        for (int value = 1; value <= 4; value++)
            lua_rawseti(lua, value - 6, 4 * i + value);
    }
    history_finish_reading(&reader);
    if (forgets) {
        history_release(*events);
        *events = NULL;
    }
    return 1;
}

static int event_count(lua_State *lua) {
    lua_pushinteger(lua,
                    (lua_Integer)history_count(check_machine(lua, 1)->histories[HISTORY_EVENTS]));
    return 1;
}

static int reports(lua_State *lua) {
    struct history_reader reader = {.history = check_machine(lua, 1)->histories[HISTORY_EVENTS]};
    lua_newtable(lua);
    for (lua_Integer i = 0, count = 0; (size_t)i < history_count(reader.history); i++) {
        struct record record = history_record(&reader, i);
        const struct event *event = (const struct event *)record.bytes;
        if (event->kind != EVENT_REPORT)
            continue;
        lua_pushinteger(lua, (lua_Integer)event->time_ns);
        lua_rawseti(lua, -2, ++count);
        lua_pushinteger(lua, (lua_Integer)event->target);
        lua_rawseti(lua, -2, ++count);
        lua_pushlstring(lua, (const char *)(event + 1), record.size - sizeof *event);
        lua_rawseti(lua, -2, ++count);
    }
    history_finish_reading(&reader);
    return 1;
}

static int insert_disk(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    const store_id *made = luaL_testudata(lua, 2, DISK_CLASS);
    uint64_t size = luaL_checkinteger(lua, 3);
    luaL_argcheck(lua, machine_is_linux(machine), 1, "not a Linux guest");
    luaL_argcheck(lua, size <= MAX_DISK_BYTES && size % PAGE_BYTES == 0, 3, "not a disk's size");
    disk_insert(machine, made ? *made : check_snapshot(lua, 2)->root, made ? 0 : DISK_MEDIUM_BRANCH,
                size);
    machine->progress.label = 0; // No recorded interval leads to this state.
    return 0;
}

struct disk_listing {
    lua_State *lua;
    const char *text;
    size_t size;
    lua_Integer count;
};

static void list_position(void *context, uint64_t page, const uint8_t *bytes) {
    struct disk_listing *listing = context;
    const uint8_t *found = bytes, *end = bytes + PAGE_BYTES;
    while ((found = memmem(found, end - found, listing->text, listing->size))) {
        uint64_t position = page % BRANCH_PAGES * PAGE_BYTES + (found - bytes);
        lua_pushinteger(listing->lua, (lua_Integer)position);
        lua_rawseti(listing->lua, -2, ++listing->count);
        if (!listing->size) // an empty text stands for the page itself
            return;
        found += listing->size;
    }
}

static int search_disk(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    struct disk_listing listing = {.lua = lua};
    listing.text = luaL_checklstring(lua, 2, &listing.size);
    lua_newtable(lua);
    tree_diff(machine->host->store, 0, machine_commit(machine), DISK_MEDIUM_BRANCH * BRANCH_PAGES,
              (DISK_MEDIUM_BRANCH + 1) * BRANCH_PAGES, list_position, &listing);
    return 1;
}

static int cached_writes(lua_State *lua) {
    const struct machine *machine = check_machine(lua, 1);
    lua_pushinteger(
        lua, machine_is_linux(machine) ? (lua_Integer)machine_pc(machine)->disk.write_count : 0);
    return 1;
}

void bind_node(lua_State *lua) {
    static const luaL_Reg methods[] = {{"take_events", take_events},
                                       {"event_count", event_count},
                                       {"reports", reports},
                                       {"insert_disk", insert_disk},
                                       {"search_disk", search_disk},
                                       {"cached_writes", cached_writes},
                                       {0}};
    define_class(lua, MACHINE_CLASS, methods);
}
