// The methods for what only a Linux guest has: a boot that can be cached, a console, the files that
// its code came from, physical memory, a mailbox and a job.
#include "lua/bind/bindings.h"

#include "vmm/machine/access.h"
#include "vmm/storage/snapshot_file.h"

#include <gelf.h>

static struct machine *check_linux(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    luaL_argcheck(lua, machine_is_linux(machine), 1, "not a Linux guest");
    return machine;
}

static int save_boot(lua_State *lua) {
    struct error error = {0};
    lua_pushboolean(lua, boot_save(check_linux(lua), luaL_checkstring(lua, 2), &error));
    lua_pushstring(lua, error.message);
    return 2;
}

static int load_boot(lua_State *lua) {
    lua_pushboolean(lua, boot_load(check_linux(lua), luaL_checkstring(lua, 2), &(struct error){0}));
    return 1;
}

static int console(lua_State *lua) {
    const struct machine *machine = check_machine(lua, 1);
    if (!machine_is_linux(machine))
        return 0;
    struct buffer text = {0};
    console_tail(&machine_pc(machine)->console, &text);
    push_bytes(lua, &text);
    buffer_free(&text);
    return 1;
}

static void list_page(void *lua, uint64_t page, const uint8_t *bytes) {
    push_hash(lua, hash_bytes(bytes, PAGE_BYTES));
    uint64_t position = page * PAGE_BYTES;
    lua_pushinteger(lua, (lua_Integer)position);
    lua_rawset(lua, -3);
}

// Files lie page-aligned in one tree, so a page of code can be traced to its file by its content,
// with no knowledge of the kernel's structures.
static int disk_pages(lua_State *lua) {
    const struct machine *machine = check_linux(lua);
    lua_newtable(lua);
    tree_diff(machine->host->store, 0, *image_pages(machine->image), 0, TREE_PAGES, list_page, lua);
    return 1;
}

// There are fewer bytes at the disk's end.
static void copy_from_disk(const struct machine *machine, uint64_t start, uint64_t size,
                           struct buffer *bytes) {
    const uint64_t filled = image_pages_bytes(machine->image);
    uint64_t at = min64(start, filled), end = at + min64(size, filled - at);
    for (; at < end && at / PAGE_BYTES < TREE_PAGES; at += page_remainder(at)) {
        const uint8_t *page =
            tree_page(machine->host->store, *image_pages(machine->image), at / PAGE_BYTES);
        buffer_append(bytes, page + at % PAGE_BYTES, min64(end - at, page_remainder(at)));
    }
}

static int read_disk(lua_State *lua) {
    struct buffer bytes = {0};
    copy_from_disk(check_machine(lua, 1), luaL_checkinteger(lua, 2), luaL_checkinteger(lua, 3),
                   &bytes);
    push_bytes(lua, &bytes);
    buffer_free(&bytes);
    return 1;
}

static void push_place_at(lua_State *lua, struct symbols *symbols, uint64_t offset) {
    GElf_Phdr segment;
    lua_newtable(lua);
    for (int i = 0; gelf_getphdr(symbols->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
            set_place(lua, symbols, segment.p_vaddr + (offset - segment.p_offset));
}

static int locate_in_file(lua_State *lua) {
    const struct machine *machine = check_linux(lua);
    uint64_t start = luaL_checkinteger(lua, 2), size = luaL_checkinteger(lua, 3);
    luaL_checktype(lua, 4, LUA_TTABLE);
    luaL_argcheck(lua, size <= image_pages_bytes(machine->image), 3, "larger than the disk");
    struct buffer file = {0};
    copy_from_disk(machine, start, size, &file);
    struct symbols *symbols = symbols_open(&file, 0);
    lua_newtable(lua);
    for (lua_Integer i = 1; i <= (lua_Integer)lua_rawlen(lua, 4); i++) {
        lua_rawgeti(lua, 4, i);
        uint64_t offset = lua_tointeger(lua, -1);
        lua_pop(lua, 1);
        push_place_at(lua, symbols, offset);
        lua_rawseti(lua, -2, i);
    }
    symbols_close(symbols);
    buffer_free(&file);
    return 1;
}

static int read_physical(lua_State *lua) {
    struct machine *machine = check_machine(lua, 1);
    uint8_t page[PAGE_BYTES];
    if (!machine_is_linux(machine) ||
        !physical_read(machine, luaL_checkinteger(lua, 2), page, sizeof page))
        return 0;
    lua_pushlstring(lua, (const char *)page, sizeof page);
    return 1;
}

static int wake_time(lua_State *lua) {
    struct machine *machine = check_linux(lua);
    uint64_t now_ns = machine->state.clock.now_ns;
    uint64_t next_ns =
        min64(linux_guest.next_event_ns(machine), faults_next_ns(&machine->state.faults, now_ns));
    bool is_stuck = !(machine_cpu(machine)->rflags & FLAG_IF) && // a run will say so
                    now_ns >= machine_pc(machine)->paused_until_ns &&
                    now_ns >= machine_pc(machine)->oversight.stalled_until_ns;
    lua_pushinteger(lua, (lua_Integer)(is_stuck || linux_guest.choose(machine) ? now_ns : next_ns));
    return 1;
}

static int has_room(lua_State *lua) {
    const struct machine *machine = check_machine(lua, 1);
    lua_pushboolean(lua,
                    machine_is_linux(machine) &&
                        mailbox_has_room(&machine_pc(machine)->mailbox, luaL_checkinteger(lua, 2)));
    return 1;
}

static int written(lua_State *lua) {
    const struct machine *machine = check_machine(lua, 1);
    const char *path = machine_is_linux(machine) ? machine_pc(machine)->written : "";
    return *path && lua_pushlstring(lua, path, strnlen(path, sizeof machine_pc(machine)->written));
}

static int job(lua_State *lua) {
    push_bytes(lua, &check_machine(lua, 1)->image->job);
    return 1;
}

void bind_linux(lua_State *lua) {
    static const luaL_Reg methods[] = {
        {"save_boot", save_boot},
        {"load_boot", load_boot},
        {"console", console},
        {"disk_pages", disk_pages},
        {"read_disk", read_disk},
        {"locate_in_file", locate_in_file},
        {"read_physical", read_physical},
        {"wake_time", wake_time},
        {"has_room", has_room},
        {"job", job},
        {"written", written},
        {0},
    };
    define_class(lua, MACHINE_CLASS, methods);
}
