// New code is found by hiding it. Each executable page is in one of three states:
//
// - CLOSED: it can be read and written, but not executed. Every page starts so.
// - HIDDEN: the guest has jumped to it. It is now read-only, and its code has been overwritten with
//   INT3. Each time the guest hits one of those, the true bytes of one block are revealed. A write
//   closes the page again, and any code that the write changes counts as new.
// - OPEN: it has its true bytes and all its rights.
//
// The INT3 bytes are an untracked write, so hashes and snapshots see the true bytes. The guest does
// not: if it reads a hidden page as data, it gets INT3. So this file only proposes a position. The
// checker finds the exact instruction by single-stepping from there, with nothing hidden.
#include "checker/new_code.h"

#include "vmm/base/allocate.h"
#include "vmm/guests/program/guest.h"
#include "vmm/guests/program/trap_sites.h"
#include "vmm/machine/access.h"

#include <stdlib.h>

// A page that is written and executed by turns more often than this is left open.
enum { MAX_CLOSINGS = 2000, MAX_BLOCK_INSTRUCTIONS = 64 };

enum page_state { CLOSED, HIDDEN, OPEN };

struct guarded_page {
    uint64_t page;
    enum page_state state;
    unsigned closings;
    uint8_t bytes[PAGE_BYTES]; // The true bytes, as they were last seen.
    bool revealed[PAGE_BYTES];
};

struct new_code_finder {
    struct hidden_code hook;
    struct machine *machine;
    bool only_generated;
    struct {
        struct page_entry {
            uint64_t page;
            struct guarded_page *guarded;
        } * items;
        size_t count, capacity;
    } pages; // sorted
};

static uint64_t flags_of(const struct new_code_finder *finder, uint64_t page) {
    return regions_flags(&machine_process(finder->machine)->regions, page * PAGE_BYTES);
}

static bool is_guarded(const struct new_code_finder *finder, uint64_t page) {
    uint64_t flags = flags_of(finder, page);
    return flags & RIGHT_EXECUTE && !(finder->only_generated && flags & REGION_SCANNED);
}

static struct guarded_page *find_page(const struct new_code_finder *finder, uint64_t page) {
    size_t at = count_keys_up_to(finder->pages.items, finder->pages.count,
                                 sizeof *finder->pages.items, page);
    return at && finder->pages.items[at - 1].page == page ? finder->pages.items[at - 1].guarded
                                                          : NULL;
}

static struct guarded_page *get_page(struct new_code_finder *finder, uint64_t page) {
    struct guarded_page *guarded = find_page(finder, page);
    if (guarded)
        return guarded;
    guarded = allocate(sizeof *guarded);
    guarded->page = page;
    guest_read(finder->machine, page * PAGE_BYTES, guarded->bytes, PAGE_BYTES, 0);
    // Older linkers put constants in the same segment as code.
    for (size_t i = 0; flags_of(finder, page) & REGION_SCANNED && i < PAGE_BYTES; i++)
        guarded->revealed[i] = !ranges_find(
            &program_image(finder->machine->image)->executable->code, page * PAGE_BYTES + i);
    APPEND(finder->pages, (struct page_entry){page, guarded});
    sort_by_key(finder->pages.items, finder->pages.count, sizeof *finder->pages.items);
    return guarded;
}

static unsigned narrow_rights(struct hidden_code *hook, uint64_t page, unsigned rights) {
    const struct new_code_finder *finder = (struct new_code_finder *)hook;
    const struct guarded_page *guarded = find_page(finder, page);
    if (!is_guarded(finder, page) || (guarded && guarded->state == OPEN))
        return rights;
    return rights & ~(guarded && guarded->state == HIDDEN ? RIGHT_WRITE : RIGHT_EXECUTE);
}

static uint8_t *guest_view(const struct new_code_finder *finder,
                           const struct guarded_page *guarded) {
    return finder->machine->engine->operations->write_page(finder->machine->engine, guarded->page,
                                                           false);
}

static void draw(const struct new_code_finder *finder, const struct guarded_page *guarded,
                 bool hides) {
    uint8_t *view = guest_view(finder, guarded);
    for (size_t i = 0; i < PAGE_BYTES; i++)
        view[i] = hides && !guarded->revealed[i] ? OPCODE_INT3 : guarded->bytes[i];
}

static void set_state(struct new_code_finder *finder, struct guarded_page *guarded,
                      enum page_state state) {
    if (state == HIDDEN || guarded->state == HIDDEN)
        draw(finder, guarded, state == HIDDEN);
    guarded->state = state;
    finder->machine->engine->operations->remap(finder->machine->engine, guarded->page,
                                               guarded->page + 1);
}

// Hides all of a page's code again. Half an instruction must never be left showing, so this spreads
// to the previous page if that has an instruction that runs into this one.
static void forget(struct new_code_finder *finder, struct guarded_page *guarded) {
    struct guarded_page *before = find_page(finder, guarded->page - 1);
    memset(guarded->revealed, false, sizeof guarded->revealed);
    if (guarded->state == HIDDEN)
        draw(finder, guarded, true);
    if (before && before->revealed[PAGE_BYTES - 1])
        forget(finder, before);
}

static void hide(struct new_code_finder *finder, struct guarded_page *guarded) {
    struct engine *engine = finder->machine->engine;
    engine->operations->commit(engine); // an untracked write needs a clean page
    const uint8_t *now = engine->operations->read_page(engine, guarded->page);
    for (size_t i = 0; i < PAGE_BYTES; i++)
        if (guarded->revealed[i] && guarded->bytes[i] != now[i])
            forget(finder, guarded);
    memcpy(guarded->bytes, now, PAGE_BYTES);
    set_state(finder, guarded, HIDDEN);
}

static void reveal_bytes(struct new_code_finder *finder, uint64_t address, size_t size) {
    for (uint64_t end = address + size; address < end; address++) {
        if (!is_guarded(finder, address / PAGE_BYTES))
            continue;
        struct guarded_page *guarded = get_page(finder, address / PAGE_BYTES);
        guarded->revealed[address % PAGE_BYTES] = true;
        if (guarded->state == HIDDEN)
            guest_view(finder, guarded)[address % PAGE_BYTES] =
                guarded->bytes[address % PAGE_BYTES];
    }
}

static bool decode_true_bytes(struct new_code_finder *finder, uint64_t address,
                              struct decoded *decoded) {
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    size_t size = guest_fetch(finder->machine, address, bytes);
    for (size_t i = 0; i < size; i++) {
        const struct guarded_page *guarded = find_page(finder, (address + i) / PAGE_BYTES);
        if (guarded && guarded->state == HIDDEN)
            bytes[i] = guarded->bytes[(address + i) % PAGE_BYTES];
    }
    return decode(decoded, address, bytes, size);
}

static void reveal_constants(struct new_code_finder *finder, const struct decoded *decoded) {
    for (size_t i = 0; i < decoded->info.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        ZyanU64 address;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->mem.type == ZYDIS_MEMOP_TYPE_MEM &&
            ZYAN_SUCCESS(
                ZydisCalcAbsoluteAddress(&decoded->info, operand, decoded->address, &address)))
            reveal_bytes(finder, address, operand->size / 8);
    }
}

// A block ends at a branch, and after any instruction that is not plain computation. The sooner the
// next stop comes, the less likely a difference is to be overwritten before it.
static bool ends_block(const struct decoded *decoded) {
    ZydisInstructionCategory category = decoded->info.meta.category;
    return category != ZYDIS_CATEGORY_BINARY && category != ZYDIS_CATEGORY_LOGICAL &&
           category != ZYDIS_CATEGORY_DATAXFER && category != ZYDIS_CATEGORY_SHIFT &&
           category != ZYDIS_CATEGORY_PUSH && category != ZYDIS_CATEGORY_POP &&
           category != ZYDIS_CATEGORY_SSE && decoded->info.mnemonic != ZYDIS_MNEMONIC_LEA;
}

static void reveal_block(struct new_code_finder *finder, uint64_t address) {
    struct decoded decoded;
    for (unsigned i = 0; i < MAX_BLOCK_INSTRUCTIONS; i++, address = decoded_end(&decoded)) {
        if (!decode_true_bytes(finder, address, &decoded)) { // a trap, or a crash to come
            reveal_bytes(finder, address, MAX_INSTRUCTION_BYTES);
            return;
        }
        reveal_bytes(finder, address, decoded.info.length);
        reveal_constants(finder, &decoded);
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

struct new_code_finder *new_code_start(struct machine *machine, bool only_generated) {
    struct new_code_finder *finder = allocate(sizeof *finder);
    *finder = (struct new_code_finder){
        .hook.narrow_rights = narrow_rights, .machine = machine, .only_generated = only_generated};
    program_local(machine)->hidden_code = &finder->hook;
    machine->engine->has_untracked_writes = true;
    remap_code(machine);
    return finder;
}

void new_code_stop(struct new_code_finder *finder) {
    for (size_t i = 0; i < finder->pages.count; i++) {
        if (finder->pages.items[i].guarded->state == HIDDEN)
            draw(finder, finder->pages.items[i].guarded, false);
        free(finder->pages.items[i].guarded);
    }
    program_local(finder->machine)->hidden_code = NULL;
    finder->machine->engine->has_untracked_writes = false;
    remap_code(finder->machine);
    free(finder->pages.items);
    free(finder);
}

static bool is_hidden(const struct new_code_finder *finder, uint64_t address) {
    const struct guarded_page *guarded = find_page(finder, address / PAGE_BYTES);
    return guarded && guarded->state == HIDDEN && !guarded->revealed[address % PAGE_BYTES];
}

// Returns the page of a fault that was caused by the rights that we took away, or NULL.
static struct guarded_page *faulted_page(struct new_code_finder *finder,
                                         const struct engine_exit *exit) {
    uint64_t page = exit->address / PAGE_BYTES;
    if (exit->kind != EXIT_EXCEPTION || exit->vector != VECTOR_PAGE_FAULT ||
        !is_guarded(finder, page))
        return NULL;
    unsigned rights = region_rights(flags_of(finder, page));
    return exit->access & rights & ~narrow_rights(&finder->hook, page, rights)
               ? get_page(finder, page)
               : NULL;
}

bool new_code_advance(struct new_code_finder *finder, struct engine_exit *exit,
                      struct error *error) {
    const struct cpu *cpu = &current_thread(machine_process(finder->machine))->cpu;
    struct guarded_page *opened = NULL; // for one instruction that writes to its own page
    reveal_block(finder, cpu->rip);
    for (;;) {
        if (!trap_sites_execute(finder->machine, opened ? 1 : NO_LIMIT, exit, error))
            return false;
        struct guarded_page *guarded = faulted_page(finder, exit);
        if (opened && !guarded) {
            set_state(finder, opened, CLOSED);
            opened = NULL;
        }
        if (guarded && exit->access == RIGHT_EXECUTE) {
            hide(finder, guarded);
        } else if (guarded && (++guarded->closings > MAX_CLOSINGS || opened)) {
            set_state(finder, guarded, OPEN);
        } else if (guarded) {
            bool is_own = guarded->page == cpu->rip / PAGE_BYTES ||
                          guarded->page == (cpu->rip + MAX_INSTRUCTION_BYTES) / PAGE_BYTES;
            opened = is_own ? guarded : NULL;
            set_state(finder, guarded, is_own ? OPEN : CLOSED);
        } else if (exit->kind != EXIT_STEPPED &&
                   !(exit->kind == EXIT_EXCEPTION && exit->vector == VECTOR_BREAKPOINT &&
                     is_hidden(finder, cpu->rip))) {
            return true;
        }
        if (!opened && is_hidden(finder, cpu->rip)) {
            exit->kind = EXIT_STEPPED;
            return true;
        }
        if (guarded &&
            exit->access == RIGHT_EXECUTE) // the instruction may begin on the page before
            reveal_block(finder, cpu->rip);
    }
}
