// Bytes that look like the opcode of a leaking instruction may really be one. They may also lie
// inside another instruction, or be data among the code. Only the first kind may be changed.
//
// Inside a function whose extent is known, following its branches decides which it is. Elsewhere,
// the code around the site is disassembled in a linear sweep. One rule helps there: bytes that
// nothing points at cannot be read as data, so a trap in them is harmless.
//
// A site that is still in doubt is left untouched. It is a possible trap site, which trap_sites.c
// decides at run time.
#include "vmm/guests/program/sites.h"

#include "vmm/base/allocate.h"
#include "vmm/guests/program/traps.h"

#include <stdlib.h>

// What is known of each byte of one range of code.
enum {
    CALLED = 1 << 0,    // a function begins here
    OPERAND = 1 << 1,   // code holds this address
    POINTED = 1 << 2,   // data holds this address
    BEGINS = 1 << 3,    // an instruction that was reached begins here,
    CONTINUES = 1 << 4, // or covers this byte
    DOUBTED = 1 << 5,   // it was reached past a call that may not return, into bytes that are read
    TARGETED = 1 << 6,  // a call or a long jump may land here
};

enum { SWEEP_BYTES = 256, SYNCHRONISING_BYTES = 48, LOOK_AHEAD = 24 };
enum { OPCODE_CALL = 0xe8, OPCODE_JUMP = 0xe9 };

enum verdict { NOT_A_SITE, POSSIBLE, CERTAIN };

struct scan {
    const struct executable *executable;
    uint64_t start, size;
    const uint8_t *bytes;
    uint8_t *marks;
    struct {
        uint64_t *items;
        size_t count, capacity;
    } pending;
};

static void mark(const struct scan *scan, uint64_t address, uint8_t marks) {
    if (address - scan->start < scan->size)
        scan->marks[address - scan->start] |= marks;
}

static uint8_t marks_at(const struct scan *scan, uint64_t address) {
    return address - scan->start < scan->size ? scan->marks[address - scan->start] : 0;
}

static bool decode_at(const struct scan *scan, uint64_t address, struct decoded *decoded) {
    uint64_t offset = address - scan->start;
    return offset < scan->size &&
           decode_briefly(decoded, address, scan->bytes + offset, scan->size - offset);
}

// This reads the bytes without decoding them, so it may mark too much, but never too little.
static void mark_from_code(const struct scan *scan, uint64_t address, const uint8_t *bytes,
                           size_t size) {
    bool has_absolute_addresses = scan->executable->bias == 0;
    for (size_t at = 1; at + 4 <= size; at++) {
        uint32_t value = load32(bytes + at);
        uint64_t relative = address + at + 4 + (int32_t)value;
        if (bytes[at - 1] == OPCODE_CALL && value > 255)
            mark(scan, relative, CALLED);
        if (bytes[at - 1] == OPCODE_CALL || bytes[at - 1] == OPCODE_JUMP)
            mark(scan, relative, TARGETED);
        if ((bytes[at - 1] & 0xc7) == 0x05)
            mark(scan, relative, OPERAND);
        if (has_absolute_addresses)
            mark(scan, value, OPERAND);
    }
}

static void mark_references(const struct scan *scan) {
    const struct executable *executable = scan->executable;
    size_t size;
    for (size_t i = 0; i < executable->code.count; i++) {
        const struct range *code = &executable->code.items[i];
        mark_from_code(scan, code->start, executable_bytes(executable, code->start, &size),
                       code->end - code->start);
    }
    for (size_t i = 0; i < executable->segments.count; i++) {
        const struct segment *segment = &executable->segments.items[i];
        for (size_t at = -segment->address % 8; at + 8 <= segment->file_size; at += 8)
            mark(scan,
                 load64(executable->file.bytes + segment->file_offset + at) + executable->bias,
                 POINTED);
    }
    for (size_t i = 0; i < executable->symbols->count; i++)
        if (executable->symbols->items[i].kind == SYMBOL_FUNCTION)
            mark(scan, executable->symbols->items[i].address, CALLED);
    mark(scan, executable->entry, CALLED);
}

static bool is_call(const struct decoded *decoded) {
    ZydisInstructionCategory category = decoded->info.meta.category;
    return category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_SYSCALL ||
           category == ZYDIS_CATEGORY_INTERRUPT;
}

// Follows one straight run of a function. Returns whether it ends in an indirect jump.
static bool follow_run(struct scan *scan, const struct range *function, uint64_t address) {
    struct decoded decoded;
    bool after_call = false, doubted = false;
    for (; address < function->end && decode_at(scan, address, &decoded);
         address = decoded_end(&decoded)) {
        uint8_t known = marks_at(scan, address);
        doubted |= after_call && known & (OPERAND | POINTED);
        if (known & BEGINS && (doubted || !(known & DOUBTED)))
            break;
        scan->marks[address - scan->start] = (known & ~DOUBTED) | BEGINS | (doubted ? DOUBTED : 0);
        for (uint64_t rest = address + 1; rest < decoded_end(&decoded); rest++)
            mark(scan, rest, CONTINUES);
        uint64_t target = decoded_branch_target(&decoded);
        bool is_local = target > function->start && target < function->end;
        if (is_local)
            APPEND(scan->pending, target);
        if (decoded_ends_flow(&decoded))
            return decoded.info.mnemonic == ZYDIS_MNEMONIC_JMP && !target;
        after_call |= is_call(&decoded);
        doubted |= is_local && is_call(&decoded); // a call over data, to get its address
    }
    return false;
}

static bool follow_pending(struct scan *scan, const struct range *function) {
    bool jumps_indirectly = false;
    while (scan->pending.count)
        jumps_indirectly |= follow_run(scan, function, scan->pending.items[--scan->pending.count]);
    return jumps_indirectly;
}

static void follow_function(struct scan *scan, const struct range *function) {
    if (marks_at(scan, function->start) & BEGINS)
        return;
    APPEND(scan->pending, function->start);
    if (!follow_pending(scan, function))
        return;
    // What only a table points at, in a function that jumps through one, is a case of a switch.
    for (uint64_t address = function->start; address < function->end; address++)
        if ((marks_at(scan, address) & (POINTED | OPERAND | CONTINUES)) == POINTED)
            APPEND(scan->pending, address);
    follow_pending(scan, function);
}

static bool is_site_of(const struct decoded *decoded, uint64_t site) {
    return instruction_leaks(decoded) && trap_opcode_address(decoded) == site;
}

static bool begins_site(const struct scan *scan, uint64_t address, uint64_t site) {
    struct decoded decoded;
    return decode_at(scan, address, &decoded) && is_site_of(&decoded, site);
}

static enum verdict judge_reached(const struct scan *scan, uint64_t site) {
    struct decoded decoded;
    for (uint64_t address = site; site - address < MAX_INSTRUCTION_BYTES; address--)
        if (marks_at(scan, address) & BEGINS && decode_at(scan, address, &decoded) &&
            is_site_of(&decoded, site))
            return marks_at(scan, address) & DOUBTED ? POSSIBLE : CERTAIN;
    return NOT_A_SITE;
}

// Something that no program would execute.
static bool is_junk(const struct scan *scan, const struct decoded *decoded) {
    const uint8_t *bytes = scan->bytes + (decoded->address - scan->start);
    ZydisInstructionCategory category = decoded->info.meta.category;
    return (decoded->info.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED && !decoded_ends_flow(decoded)) ||
           category == ZYDIS_CATEGORY_IO || category == ZYDIS_CATEGORY_IOSTRINGOP ||
           decoded->info.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
           (bytes[0] == 0 && bytes[1] == 0);
}

// Random bytes hardly ever hold a 32-bit offset that lands in the program, so this is good evidence
// of code.
static bool refers_to_program(const struct scan *scan, const struct decoded *decoded) {
    size_t size;
    uint64_t target = decoded->info.raw.imm[0].size == 32 ? decoded_branch_target(decoded) : 0;
    return executable_bytes(scan->executable, target ? target : decoded_relative_operand(decoded),
                            &size) != NULL;
}

// Returns NOT_A_SITE if the bytes from the site on cannot be code, CERTAIN if they can be nothing
// else, and otherwise POSSIBLE.
static enum verdict judge_what_follows(const struct scan *scan, uint64_t site) {
    struct decoded decoded = {0};
    uint64_t address = site;
    for (unsigned i = 0; i < LOOK_AHEAD; i++, address = decoded_end(&decoded)) {
        if (i && (marks_at(scan, address) & (CALLED | OPERAND | POINTED) ||
                  ranges_find(&scan->executable->functions, address) !=
                      ranges_find(&scan->executable->functions, site)))
            break;
        if (!decode_at(scan, address, &decoded) || is_junk(scan, &decoded))
            return NOT_A_SITE;
        if (refers_to_program(scan, &decoded))
            return CERTAIN;
        if (decoded_ends_flow(&decoded) || is_call(&decoded))
            break;
    }
    return POSSIBLE;
}

// Goes back to the last place known to be code. Returns it, and whether anything points in between.
static uint64_t find_anchor(const struct scan *scan, uint64_t site, bool *is_referenced) {
    const struct ranges *functions = &scan->executable->functions;
    size_t before =
        count_keys_up_to(functions->items, functions->count, sizeof *functions->items, site);
    uint64_t floor =
        before && functions->items[before - 1].end <= site ? functions->items[before - 1].end : 0;
    uint64_t address = site;
    for (*is_referenced = false; !(marks_at(scan, address) & CALLED); address--) {
        *is_referenced |= (marks_at(scan, address) & (OPERAND | POINTED)) != 0;
        if (address <= max64(floor, scan->start) ||
            marks_at(scan, address - 1) & (BEGINS | CONTINUES))
            break;
    }
    return address;
}

// Whether the instruction that ends at `address` may itself be data.
static bool follows_doubt(const struct scan *scan, uint64_t address) {
    while ((marks_at(scan, address - 1) & (BEGINS | CONTINUES)) == CONTINUES)
        address--;
    return marks_at(scan, address - 1) & DOUBTED;
}

// A table may be known by its middle or its end, which may also be where a function begins.
static bool is_referenced_ahead(const struct scan *scan, uint64_t site) {
    const struct ranges *functions = &scan->executable->functions;
    const struct range *own = ranges_find(functions, site);
    for (uint64_t address = site; address <= scan->start + scan->size; address++) {
        uint8_t known = marks_at(scan, address);
        bool is_code = known & (CALLED | BEGINS) || ranges_find(functions, address) != own;
        if (is_code || known & (OPERAND | POINTED))
            return known & (OPERAND | POINTED) && !(is_code && own);
    }
    return false;
}

struct sweep {
    bool lands_on_site, met_junk, site_is_target, run_is_code;
    bool is_called_over; // by a call that gets its address
    bool is_run_into;    // from the start of a function
};

static struct sweep sweep_to(const struct scan *scan, uint64_t anchor, uint64_t site) {
    struct sweep sweep = {.is_run_into = marks_at(scan, anchor) & CALLED};
    struct decoded decoded;
    uint64_t address = max64(anchor, site - SWEEP_BYTES);
    uint64_t trusted = address == anchor ? anchor : address + SYNCHRONISING_BYTES;
    while (address <= site) {
        bool valid = decode_at(scan, address, &decoded), junk = !valid || is_junk(scan, &decoded);
        sweep.met_junk |= junk && address >= trusted;
        if (junk || marks_at(scan, address) & (OPERAND | POINTED))
            sweep.run_is_code = false;
        if (!valid) {
            address++;
            continue;
        }
        sweep.lands_on_site = is_site_of(&decoded, site);
        uint64_t target = decoded_branch_target(&decoded);
        sweep.site_is_target |= site - target <= 2 && begins_site(scan, target, site);
        sweep.is_called_over |=
            is_call(&decoded) && target > site && target - address < SWEEP_BYTES;
        sweep.is_run_into &= !decoded_ends_flow(&decoded);
        sweep.run_is_code = !decoded_ends_flow(&decoded) &&
                            (sweep.run_is_code || refers_to_program(scan, &decoded));
        address = decoded_end(&decoded);
    }
    return sweep;
}

static enum verdict judge_unreached(const struct scan *scan, uint64_t site) {
    const struct symbol *symbol = symbols_by_address(scan->executable->symbols, site);
    enum verdict ahead = judge_what_follows(scan, site);
    if (ahead == NOT_A_SITE || (symbol && symbol->kind == SYMBOL_OBJECT && symbol->size))
        return NOT_A_SITE;
    bool is_referenced;
    uint64_t anchor = find_anchor(scan, site, &is_referenced);
    struct sweep sweep = sweep_to(scan, anchor, site);
    if (!sweep.lands_on_site)
        return sweep.met_junk || sweep.site_is_target ||
                       marks_at(scan, site) & (OPERAND | POINTED | TARGETED)
                   ? POSSIBLE
                   : NOT_A_SITE;
    if (sweep.is_called_over && ahead != CERTAIN)
        return POSSIBLE;
    is_referenced |=
        follows_doubt(scan, anchor) || (!sweep.is_run_into && is_referenced_ahead(scan, site));
    return ahead == CERTAIN || sweep.run_is_code || !(is_referenced || sweep.met_junk) ? CERTAIN
                                                                                       : POSSIBLE;
}

static enum verdict judge(struct scan *scan, uint64_t site) {
    const struct range *function = ranges_find(&scan->executable->functions, site);
    if (function)
        follow_function(scan, function);
    return marks_at(scan, site) & (BEGINS | CONTINUES) ? judge_reached(scan, site)
                                                       : judge_unreached(scan, site);
}

static void scan_range(struct executable *executable, const struct range *code) {
    size_t available;
    struct scan scan = {.executable = executable,
                        .start = code->start,
                        .size = code->end - code->start,
                        .bytes = executable_bytes(executable, code->start, &available)};
    for (size_t at = 0; at + 2 <= scan.size; at++) {
        uint8_t first = scan.bytes[at];
        if ((first != 0x0f && (first & 0xfb) != 0xd9) ||
            !trap_pattern_matches((uint8_t[]){first, scan.bytes[at + 1],
                                              at + 2 < scan.size ? scan.bytes[at + 2] : 0}))
            continue;
        if (!scan.marks) {
            scan.marks = allocate(scan.size);
            mark_references(&scan);
        }
        enum verdict verdict = judge(&scan, code->start + at);
        if (verdict != NOT_A_SITE)
            APPEND(executable->sites,
                   (struct site){.address = code->start + at, .is_certain = verdict == CERTAIN});
    }
    free(scan.marks);
    free(scan.pending.items);
}

void sites_find(struct executable *executable) {
    for (size_t i = 0; !executable->has_sites && i < executable->code.count; i++)
        scan_range(executable, &executable->code.items[i]);
    executable->has_sites = true;
}
