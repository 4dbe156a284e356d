// An executable page starts closed: it can be read and written, but not executed. When the guest
// jumps to it, it is veiled: filled with INT3 and made read-only. Each breakpoint then reveals one
// block. A write closes the page again, and code that it changed counts as new.
//
// The veil is an untracked write, so hashes and snapshots see the true bytes. The guest does not:
// if it reads a veiled page through a pointer it reads INT3. So a trace only proposes a place;
// stepping from there, with no veil, is what finds the instruction.
#include "checker/new_code.h"

#include "vmm/base/allocate.h"
#include "vmm/guests/program/guest.h"
#include "vmm/guests/program/trap_sites.h"
#include "vmm/machine/access.h"

#include <stdlib.h>

// A page that is written and executed by turns more often than this is left open.
enum { MAX_CLOSINGS = 2000, MAX_BLOCK_INSTRUCTIONS = 64 };

enum page_state { CLOSED, VEILED, OPEN };

struct traced_page {
    uint64_t page;
    enum page_state state;
    unsigned closings;
    uint8_t bytes[PAGE_BYTES]; // as last seen without the veil
    bool revealed[PAGE_BYTES];
};

struct trace {
    struct hidden_code hook;
    struct machine *machine;
    bool only_generated;
    struct {
        struct trace_entry {
            uint64_t page;
            struct traced_page *traced;
        } * items;
        size_t count, capacity;
    } pages; // sorted
};

static uint64_t flags_of(const struct trace *trace, uint64_t page) {
    return regions_flags(&machine_process(trace->machine)->regions, page * PAGE_BYTES);
}

static bool is_traced(const struct trace *trace, uint64_t page) {
    uint64_t flags = flags_of(trace, page);
    return flags & RIGHT_EXECUTE && !(trace->only_generated && flags & REGION_SCANNED);
}

static struct traced_page *find_page(const struct trace *trace, uint64_t page) {
    size_t at =
        count_keys_up_to(trace->pages.items, trace->pages.count, sizeof *trace->pages.items, page);
    return at && trace->pages.items[at - 1].page == page ? trace->pages.items[at - 1].traced : NULL;
}

static struct traced_page *get_page(struct trace *trace, uint64_t page) {
    struct traced_page *traced = find_page(trace, page);
    if (traced)
        return traced;
    traced = allocate(sizeof *traced);
    traced->page = page;
    guest_read(trace->machine, page * PAGE_BYTES, traced->bytes, PAGE_BYTES, 0);
    // Older linkers put constants in the same segment as code.
    for (size_t i = 0; flags_of(trace, page) & REGION_SCANNED && i < PAGE_BYTES; i++)
        traced->revealed[i] = !ranges_find(&program_image(trace->machine->image)->executable->code,
                                           page * PAGE_BYTES + i);
    APPEND(trace->pages, (struct trace_entry){page, traced});
    sort_by_key(trace->pages.items, trace->pages.count, sizeof *trace->pages.items);
    return traced;
}

static unsigned narrow_rights(struct hidden_code *hook, uint64_t page, unsigned rights) {
    const struct trace *trace = (struct trace *)hook;
    const struct traced_page *traced = find_page(trace, page);
    if (!is_traced(trace, page) || (traced && traced->state == OPEN))
        return rights;
    return rights & ~(traced && traced->state == VEILED ? RIGHT_WRITE : RIGHT_EXECUTE);
}

static uint8_t *guest_view(const struct trace *trace, const struct traced_page *traced) {
    return trace->machine->engine->operations->write_page(trace->machine->engine, traced->page,
                                                          false);
}

static void draw(const struct trace *trace, const struct traced_page *traced, bool veiled) {
    uint8_t *view = guest_view(trace, traced);
    for (size_t i = 0; i < PAGE_BYTES; i++)
        view[i] = veiled && !traced->revealed[i] ? OPCODE_INT3 : traced->bytes[i];
}

static void set_state(struct trace *trace, struct traced_page *traced, enum page_state state) {
    if (state == VEILED || traced->state == VEILED)
        draw(trace, traced, state == VEILED);
    traced->state = state;
    trace->machine->engine->operations->remap(trace->machine->engine, traced->page,
                                              traced->page + 1);
}

// Half an instruction must never be left showing, so this spreads to a page that runs into this
// one.
static void forget(struct trace *trace, struct traced_page *traced) {
    struct traced_page *before = find_page(trace, traced->page - 1);
    memset(traced->revealed, false, sizeof traced->revealed);
    if (traced->state == VEILED)
        draw(trace, traced, true);
    if (before && before->revealed[PAGE_BYTES - 1])
        forget(trace, before);
}

static void veil(struct trace *trace, struct traced_page *traced) {
    struct engine *engine = trace->machine->engine;
    engine->operations->commit(engine); // an untracked write needs a clean page
    const uint8_t *now = engine->operations->read_page(engine, traced->page);
    for (size_t i = 0; i < PAGE_BYTES; i++)
        if (traced->revealed[i] && traced->bytes[i] != now[i])
            forget(trace, traced);
    memcpy(traced->bytes, now, PAGE_BYTES);
    set_state(trace, traced, VEILED);
}

static void reveal_bytes(struct trace *trace, uint64_t address, size_t size) {
    for (uint64_t end = address + size; address < end; address++) {
        if (!is_traced(trace, address / PAGE_BYTES))
            continue;
        struct traced_page *traced = get_page(trace, address / PAGE_BYTES);
        traced->revealed[address % PAGE_BYTES] = true;
        if (traced->state == VEILED)
            guest_view(trace, traced)[address % PAGE_BYTES] = traced->bytes[address % PAGE_BYTES];
    }
}

static bool decode_unveiled(struct trace *trace, uint64_t address, struct decoded *decoded) {
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    size_t size = guest_fetch(trace->machine, address, bytes);
    for (size_t i = 0; i < size; i++) {
        const struct traced_page *traced = find_page(trace, (address + i) / PAGE_BYTES);
        if (traced && traced->state == VEILED)
            bytes[i] = traced->bytes[(address + i) % PAGE_BYTES];
    }
    return decode(decoded, address, bytes, size);
}

static void reveal_constants(struct trace *trace, const struct decoded *decoded) {
    for (size_t i = 0; i < decoded->info.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        ZyanU64 address;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->mem.type == ZYDIS_MEMOP_TYPE_MEM &&
            ZYAN_SUCCESS(
                ZydisCalcAbsoluteAddress(&decoded->info, operand, decoded->address, &address)))
            reveal_bytes(trace, address, operand->size / 8);
    }
}

// A block ends at a branch, and after anything but plain computing: the sooner the next stop, the
// less can heal before it.
static bool ends_block(const struct decoded *decoded) {
    ZydisInstructionCategory category = decoded->info.meta.category;
    return category != ZYDIS_CATEGORY_BINARY && category != ZYDIS_CATEGORY_LOGICAL &&
           category != ZYDIS_CATEGORY_DATAXFER && category != ZYDIS_CATEGORY_SHIFT &&
           category != ZYDIS_CATEGORY_PUSH && category != ZYDIS_CATEGORY_POP &&
           category != ZYDIS_CATEGORY_SSE && decoded->info.mnemonic != ZYDIS_MNEMONIC_LEA;
}

static void reveal_block(struct trace *trace, uint64_t address) {
    struct decoded decoded;
    for (unsigned i = 0; i < MAX_BLOCK_INSTRUCTIONS; i++, address = decoded_end(&decoded)) {
        if (!decode_unveiled(trace, address, &decoded)) { // a trap, or a crash to come
            reveal_bytes(trace, address, MAX_INSTRUCTION_BYTES);
            return;
        }
        reveal_bytes(trace, address, decoded.info.length);
        reveal_constants(trace, &decoded);
        if (ends_block(&decoded))
            return;
    }
}

static void remap_code(struct machine *machine) {
    const struct regions *regions = &machine_process(machine)->regions;
    for (const struct region *region = regions->items; region < regions->items + regions->count;
         region++)
        if (region->flags & RIGHT_EXECUTE)
            machine->engine->operations->remap(machine->engine, region->start / PAGE_BYTES,
                                               region->end / PAGE_BYTES);
}

struct trace *trace_start(struct machine *machine, bool only_generated) {
    struct trace *trace = allocate(sizeof *trace);
    *trace = (struct trace){
        .hook.narrow_rights = narrow_rights, .machine = machine, .only_generated = only_generated};
    program_local(machine)->hidden_code = &trace->hook;
    machine->engine->has_untracked_writes = true;
    remap_code(machine);
    return trace;
}

void trace_stop(struct trace *trace) {
    for (size_t i = 0; i < trace->pages.count; i++) {
        if (trace->pages.items[i].traced->state == VEILED)
            draw(trace, trace->pages.items[i].traced, false);
        free(trace->pages.items[i].traced);
    }
    program_local(trace->machine)->hidden_code = NULL;
    trace->machine->engine->has_untracked_writes = false;
    remap_code(trace->machine);
    free(trace->pages.items);
    free(trace);
}

static bool is_hidden(const struct trace *trace, uint64_t address) {
    const struct traced_page *traced = find_page(trace, address / PAGE_BYTES);
    return traced && traced->state == VEILED && !traced->revealed[address % PAGE_BYTES];
}

// The page of a fault that the trace caused, or NULL.
static struct traced_page *faulted_page(struct trace *trace, const struct engine_exit *exit) {
    uint64_t page = exit->address / PAGE_BYTES;
    if (exit->kind != EXIT_EXCEPTION || exit->vector != VECTOR_PAGE_FAULT ||
        !is_traced(trace, page))
        return NULL;
    unsigned rights = region_rights(flags_of(trace, page));
    return exit->access & rights & ~narrow_rights(&trace->hook, page, rights)
               ? get_page(trace, page)
               : NULL;
}

bool trace_advance(struct trace *trace, struct engine_exit *exit, struct error *error) {
    const struct cpu *cpu = &current_thread(machine_process(trace->machine))->cpu;
    struct traced_page *opened = NULL; // for one instruction that writes to its own page
    reveal_block(trace, cpu->rip);
    for (;;) {
        if (!suspects_execute(trace->machine, opened ? 1 : NO_LIMIT, exit, error))
            return false;
        struct traced_page *traced = faulted_page(trace, exit);
        if (opened && !traced) {
            set_state(trace, opened, CLOSED);
            opened = NULL;
        }
        if (traced && exit->access == RIGHT_EXECUTE) {
            veil(trace, traced);
        } else if (traced && (++traced->closings > MAX_CLOSINGS || opened)) {
            set_state(trace, traced, OPEN);
        } else if (traced) {
            bool is_own = traced->page == cpu->rip / PAGE_BYTES ||
                          traced->page == (cpu->rip + MAX_INSTRUCTION_BYTES) / PAGE_BYTES;
            opened = is_own ? traced : NULL;
            set_state(trace, traced, is_own ? OPEN : CLOSED);
        } else if (exit->kind != EXIT_STEPPED &&
                   !(exit->kind == EXIT_EXCEPTION && exit->vector == VECTOR_BREAKPOINT &&
                     is_hidden(trace, cpu->rip))) {
            return true;
        }
        if (!opened && is_hidden(trace, cpu->rip)) {
            exit->kind = EXIT_STEPPED;
            return true;
        }
        if (traced && exit->access == RIGHT_EXECUTE) // the instruction may begin on the page before
            reveal_block(trace, cpu->rip);
    }
}
