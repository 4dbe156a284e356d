// Four-level paging: Intel SDM volume 3, sections 4.5 to 4.8.
#include "vmm/engines/interp/paging.h"

#include "vmm/engines/interp/window.h"

#define ADDRESS_BITS UINT64_C(0x000000fffffff000)
#define RESERVED_BITS UINT64_C(0x000fff0000000000)

struct walk {
    struct {
        struct page_frame *table;
        size_t offset;
    } steps[PAGING_LEVELS];
    unsigned depth;
    uint64_t allowed, forbidden; // the AND and the OR of the entries
    uint64_t leaf, page;
    unsigned fault; // why it failed: 0 for an entry that is not present
};

bool is_ram(const struct interp *cpu, uint64_t page) {
    uint64_t address = page * PAGE_BYTES;
    return !cpu->engine.board ||
           (address < cpu->ram_end && (address < DEVICE_GAP_START || address >= DEVICE_GAP_END));
}

static bool has_reserved_bits(const struct interp *cpu, uint64_t entry, unsigned shift) {
    bool is_large = entry & PAGE_LARGE && shift > 12;
    return entry & RESERVED_BITS || (entry & PAGE_NO_EXECUTE && !(cpu->system->efer & EFER_NXE)) ||
           (is_large && (shift > 21 || entry & 0x1fe000));
}

static bool walk_tables(struct interp *cpu, uint64_t address, struct walk *walk) {
    uint64_t entry = cpu->system->cr3;
    walk->depth = walk->fault = walk->forbidden = 0;
    walk->allowed = PAGE_WRITABLE | PAGE_USER | PAGE_ACCESSED;
    for (unsigned shift = 39;; shift -= 9) {
        uint64_t table_page = (entry & ADDRESS_BITS) / PAGE_BYTES;
        if (!is_ram(cpu, table_page))
            return false;
        struct page_frame *table = frames_get(&cpu->mmu.frames, table_page);
        size_t offset = (address >> shift & 511) * sizeof entry;
        walk->steps[walk->depth].table = table;
        walk->steps[walk->depth++].offset = offset;
        entry = load64(table->bytes + offset);
        if (!(entry & PAGE_PRESENT) || has_reserved_bits(cpu, entry, shift)) {
            walk->fault = entry & PAGE_PRESENT ? PAGE_FAULT_PRESENT | PAGE_FAULT_RESERVED : 0;
            return false;
        }
        walk->allowed &= entry;
        walk->forbidden |= entry;
        if (shift == 12 || entry & PAGE_LARGE) {
            uint64_t inside = (UINT64_C(1) << shift) - 1;
            walk->leaf = entry;
            walk->page = ((entry & ADDRESS_BITS & ~inside) | (address & inside)) / PAGE_BYTES;
            return true;
        }
    }
}

static void use_tables(struct interp *cpu, const struct walk *walk, unsigned half) {
    for (unsigned i = 0; i < walk->depth; i++) {
        mmu_use_as_table(&cpu->mmu, walk->steps[i].table, half);
        walk->steps[i].table->is_inner_table |= i > 0 && half == UPPER_HALF;
    }
}

// Setting these bits makes no TLB entry wrong, so it needs no flush.
static void mark_used(struct interp *cpu, const struct walk *walk, unsigned half, bool writes) {
    for (unsigned i = 0; i < walk->depth; i++) {
        struct page_frame *table = walk->steps[i].table;
        uint8_t bits = PAGE_ACCESSED | (writes && i == walk->depth - 1 ? PAGE_DIRTY : 0);
        if (bits & ~table->bytes[walk->steps[i].offset]) {
            mmu_unshare(&cpu->mmu, table);
            mmu_forget_code(cpu, table, walk->steps[i].offset, 1);
            table->bytes[walk->steps[i].offset] |= bits;
        }
    }
    // Only now: a table that is also code may have caused a flush, which forgets all tables.
    use_tables(cpu, walk, half);
}

static _Noreturn void page_fault(struct interp *cpu, uint64_t address, unsigned right,
                                 unsigned code) {
    cpu->exception.address = address;
    if (code & PAGE_FAULT_USER && window_serves(cpu))
        cpu->claim.wanted = address;
    bool reports_fetch = right == RIGHT_EXECUTE && cpu->system->efer & EFER_NXE;
    raise_exception(cpu, VECTOR_PAGE_FAULT,
                    code | (right == RIGHT_WRITE ? PAGE_FAULT_WRITE : 0) |
                        (reports_fetch ? PAGE_FAULT_FETCH : 0));
}

// Whether the current instruction goes to this address through the stack segment.
static bool is_on_stack(const struct interp *cpu, uint64_t address) {
    const struct instruction *instruction = cpu->current;
    if (!instruction)
        return true; // an interrupt's frame
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_CALL:
        if (address != address_of(cpu, instruction) ||
            instruction->operands[0].kind != OPERAND_MEMORY)
            return true;
        break;
    case ZYDIS_MNEMONIC_RET:
    case ZYDIS_MNEMONIC_ENTER:
    case ZYDIS_MNEMONIC_LEAVE:
    case ZYDIS_MNEMONIC_PUSHF:
    case ZYDIS_MNEMONIC_PUSHFQ:
    case ZYDIS_MNEMONIC_POPF:
    case ZYDIS_MNEMONIC_POPFQ:
        return true;
    default:
        break;
    }
    return (instruction->base == RSP || instruction->base == RBP) && instruction->segment == ES;
}

static unsigned rights_by_regions(struct interp *cpu, uint64_t address) {
    return engine_rights(&cpu->engine, address / PAGE_BYTES,
                         regions_flags(cpu->engine.regions, address));
}

static unsigned rights_by_tables(const struct interp *cpu, const struct walk *walk, bool is_user) {
    if (is_user && !(walk->allowed & PAGE_USER))
        return 0;
    bool may_write = walk->allowed & PAGE_WRITABLE || !(is_user || cpu->system->cr0 & CR0_WP);
    return RIGHT_READ | (may_write ? RIGHT_WRITE : 0) |
           (walk->forbidden & PAGE_NO_EXECUTE ? 0 : RIGHT_EXECUTE);
}

struct translation paging_translate(struct interp *cpu, uint64_t address, unsigned right,
                                    bool is_user) {
    if (!is_canonical(address))
        raise_exception(cpu,
                        right != RIGHT_EXECUTE && is_on_stack(cpu, address) ? VECTOR_STACK
                                                                            : VECTOR_PROTECTION,
                        0);
    unsigned who = is_user ? PAGE_FAULT_USER : 0;
    if (!cpu->engine.board) {
        unsigned rights = rights_by_regions(cpu, address);
        if (!(rights & right))
            page_fault(cpu, address, right, who);
        return (struct translation){address / PAGE_BYTES, rights};
    }
    struct walk walk;
    if (!walk_tables(cpu, address, &walk))
        page_fault(cpu, address, right, walk.fault | who);
    unsigned rights = rights_by_tables(cpu, &walk, is_user);
    if (!(rights & right))
        page_fault(cpu, address, right, PAGE_FAULT_PRESENT | who);
    mark_used(cpu, &walk, half_of(address), right == RIGHT_WRITE);
    return (struct translation){
        walk.page, right == RIGHT_WRITE || walk.leaf & PAGE_DIRTY ? rights : rights & ~RIGHT_WRITE};
}

struct translation paging_translate_quietly(struct interp *cpu, uint64_t address) {
    const struct translation none = {0};
    if (!cpu->engine.board)
        return (struct translation){address / PAGE_BYTES, rights_by_regions(cpu, address)};
    struct walk walk;
    if (!is_canonical(address) || !walk_tables(cpu, address, &walk) ||
        !(walk.allowed & PAGE_ACCESSED))
        return none;
    for (unsigned i = 0; i < walk.depth; i++)
        if (mmu_maps_for_writing(&cpu->mmu, walk.steps[i].table))
            return none;
    use_tables(cpu, &walk, half_of(address));
    unsigned rights = rights_by_tables(cpu, &walk, privilege(cpu) == 3);
    return (struct translation){walk.page, walk.leaf & PAGE_DIRTY ? rights : rights & ~RIGHT_WRITE};
}

size_t paging_tables(struct interp *cpu, uint64_t address,
                     struct page_frame *tables[PAGING_LEVELS]) {
    struct walk walk = {.depth = 0};
    if (cpu->engine.board)
        walk_tables(cpu, address, &walk);
    for (size_t i = 0; i < walk.depth; i++)
        tables[i] = walk.steps[i].table;
    return walk.depth;
}

bool paging_peek(struct interp *cpu, uint64_t address, uint64_t *physical) {
    struct walk walk;
    if (!is_canonical(address) || !walk_tables(cpu, address, &walk) || !is_ram(cpu, walk.page))
        return false;
    *physical = walk.page * PAGE_BYTES + address % PAGE_BYTES;
    return true;
}
