// String instructions. With REP one counts as a single instruction and takes no interrupt; a
// fault leaves the registers at the element that caused it, so that it can be resumed.
#include "vmm/engines/interp/forms.h"
#include "vmm/engines/interp/run.h"

// A run that is to end lets an instruction finish, unless that takes more ticks of the host.
enum { PATIENCE_TICKS = 10 };

enum operation { MOVE, STORE, LOAD, COMPARE, SCAN };

static uint64_t pointer(const struct interp *cpu, const struct instruction *instruction,
                        unsigned index) {
    return (cpu->gpr[index] & size_mask(instruction->address_size)) +
           (index == RSI ? segment_base(cpu, instruction) : 0);
}

static void advance(struct interp *cpu, const struct instruction *instruction, uint64_t elements) {
    uint64_t distance = (cpu->flags & FLAG_DF ? -elements : elements) * instruction->size;
    enum operation operation = instruction->variant;
    if (operation != STORE && operation != SCAN)
        set_gpr(cpu, RSI, instruction->address_size, cpu->gpr[RSI] + distance);
    if (operation != LOAD)
        set_gpr(cpu, RDI, instruction->address_size, cpu->gpr[RDI] + distance);
    if (instruction->repeat)
        set_gpr(cpu, RCX, instruction->address_size, cpu->gpr[RCX] - elements);
}

// Returns the flags as they are to be if this is the last element.
static uint64_t do_element(struct interp *cpu, const struct instruction *instruction) {
    enum operation operation = instruction->variant;
    unsigned size = instruction->size;
    uint64_t value = operation == STORE || operation == SCAN
                         ? cpu->gpr[RAX] & size_mask(size)
                         : load(cpu, pointer(cpu, instruction, RSI), size);
    uint64_t flags = cpu->flags & FLAGS_STATUS;
    if (operation == LOAD)
        set_gpr(cpu, RAX, size, value);
    else if (operation == MOVE || operation == STORE)
        store(cpu, pointer(cpu, instruction, RDI), size, value);
    else
        flags = comparison_flags(value, load(cpu, pointer(cpu, instruction, RDI), size), size);
    advance(cpu, instruction, 1);
    return flags;
}

static void once(struct interp *cpu, const struct instruction *instruction) {
    set_flags(cpu, FLAGS_STATUS, do_element(cpu, instruction));
}

static void fill(uint8_t *bytes, size_t count, uint64_t value, unsigned size) {
    if (((value ^ (uint8_t)value * UINT64_C(0x0101010101010101)) & size_mask(size)) == 0)
        memset(bytes, (uint8_t)value, count);
    else
        for (size_t at = 0; at < count; at += size)
            memcpy(bytes + at, &value, size);
}

// Moves or stores up to the end of a page at once, if that is the same as doing it by elements.
static bool do_in_bulk(struct interp *cpu, const struct instruction *instruction, uint64_t count) {
    bool moves = instruction->variant == MOVE;
    if (cpu->flags & FLAG_DF || !(moves || instruction->variant == STORE))
        return false;
    uint64_t to = pointer(cpu, instruction, RDI),
             from = moves ? pointer(cpu, instruction, RSI) : to;
    count = min64(count, min64(page_remainder(to), page_remainder(from)) / instruction->size);
    size_t bytes = count * instruction->size;
    uint8_t *destination = count ? tlb_lookup(cpu, to, bytes, RIGHT_WRITE) : NULL;
    const uint8_t *source =
        destination && moves ? tlb_lookup(cpu, from, bytes, RIGHT_READ) : destination;
    if (!source || (moves && (uintptr_t)destination - (uintptr_t)source < bytes))
        return false;
    if (moves)
        memmove(destination, source, bytes);
    else
        fill(destination, bytes, cpu->gpr[RAX], instruction->size);
    advance(cpu, instruction, count);
    return true;
}

static void repeat(struct interp *cpu, const struct instruction *instruction) {
    bool compares = instruction->variant == COMPARE || instruction->variant == SCAN;
    uint64_t flags = cpu->flags & FLAGS_STATUS;
    sig_atomic_t first_tick = *cpu->ticks;
    for (uint64_t count; (count = cpu->gpr[RCX] & size_mask(instruction->address_size));) {
        if (*cpu->ticks - first_tick > PATIENCE_TICKS)
            interp_abandon_if_asked(cpu);
        if (do_in_bulk(cpu, instruction, count))
            continue;
        flags = do_element(cpu, instruction);
        if (compares && ((flags & FLAG_ZF) != 0) != (instruction->repeat == WHILE_EQUAL))
            break;
    }
    set_flags(cpu, FLAGS_STATUS, flags);
}

handler *string_family(const struct decoded *decoded, struct instruction *instruction) {
    static const enum operation by_opcode[] = {[0x4 / 2] = MOVE,
                                               [0x6 / 2] = COMPARE,
                                               [0xa / 2] = STORE,
                                               [0xc / 2] = LOAD,
                                               [0xe / 2] = SCAN};
    if (decoded->info.meta.category != ZYDIS_CATEGORY_STRINGOP)
        return NULL;
    instruction->variant = by_opcode[decoded->info.opcode % 16 / 2];
    return instruction->repeat ? repeat : once;
}
