#include "vmm/guests/program/symbols.h"

#include "vmm/base/allocate.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// How far a symbol without a size is taken to reach.
enum { LABEL_REACH = 4096 };

// Of a name, in sorting. Every symbol of a forged file can share one name of many megabytes.
enum { COMPARED_BYTES = 128 };

// A library keeps the old versions of a function for old programs, and marks them as hidden.
static bool is_old_version(Elf_Data *versions, int index) {
    enum { HIDDEN = 0x8000 };
    GElf_Versym version;
    return gelf_getversym(versions, index, &version) && version & HIDDEN;
}

static Elf_Data *find_versions(Elf *elf) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_GNU_versym)
            return elf_getdata(section, NULL);
    return NULL;
}

static void read_table(struct symbols *symbols, Elf_Scn *section, const GElf_Shdr *header) {
    Elf_Data *data = elf_getdata(section, NULL),
             *versions = header->sh_type == SHT_DYNSYM ? find_versions(symbols->elf) : NULL;
    GElf_Sym entry;
    for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
        const char *name = elf_strptr(symbols->elf, header->sh_link, entry.st_name);
        int type = GELF_ST_TYPE(entry.st_info);
        bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
        if (!name || !*name || entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS ||
            !(is_function || type == STT_OBJECT || type == STT_NOTYPE))
            continue;
        APPEND(*symbols, (struct symbol){entry.st_value + symbols->bias, entry.st_size, name,
                                         is_function          ? SYMBOL_FUNCTION
                                         : type == STT_OBJECT ? SYMBOL_OBJECT
                                                              : SYMBOL_LABEL,
                                         GELF_ST_BIND(entry.st_info) != STB_LOCAL &&
                                             !is_old_version(versions, i),
                                         type == STT_GNU_IFUNC});
    }
}

static int leading_underscores(const char *name) {
    int count = 0;
    while (count < COMPARED_BYTES && name[count] == '_')
        count++;
    return count;
}

// Of several names for one address, the most telling sorts last.
static int compare_symbols(const void *left, const void *right) {
    const struct symbol *a = left, *b = right;
    int order = compare_keys(a, b);
    if (!order)
        order = (a->size > 0) - (b->size > 0);
    if (!order)
        order = leading_underscores(b->name) - leading_underscores(a->name);
    return order ? order : strncmp(b->name, a->name, COMPARED_BYTES);
}

struct symbols *symbols_open(const struct buffer *file, uint64_t bias) {
    struct symbols *symbols = allocate(sizeof *symbols);
    elf_version(EV_CURRENT);
    symbols->elf = elf_memory((char *)file->bytes, file->size);
    symbols->bias = bias;
    GElf_Shdr header;
    unsigned tables = 0; // a file may have one of each type, and a forged one thousands
    for (Elf_Scn *section = NULL; tables < 2 && (section = elf_nextscn(symbols->elf, section));)
        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)) {
            read_table(symbols, section, &header);
            tables++;
        }
    if (symbols->count)
        qsort(symbols->items, symbols->count, sizeof *symbols->items, compare_symbols);
    return symbols;
}

void symbols_close(struct symbols *symbols) {
    dwarf_end(symbols->dwarf);
    elf_end(symbols->elf);
    free(symbols->items);
    free(symbols);
}

// Scripts ask for the same few names again and again, so the answers are remembered.
const struct symbol *symbols_by_name(struct symbols *symbols, const char *name) {
    const struct symbol **known =
        &symbols->found[hash_bytes(name, strlen(name)).low % FOUND_SYMBOLS];
    if (*known && strcmp((*known)->name, name) == 0)
        return *known;
    const struct symbol *found = NULL;
    for (size_t i = 0; i < symbols->count; i++)
        if (strcmp(symbols->items[i].name, name) == 0 && (!found || symbols->items[i].is_global))
            found = &symbols->items[i];
    return *known = found;
}

// A function or object that covers the address wins over the labels inside it.
const struct symbol *symbols_by_address(const struct symbols *symbols, uint64_t address) {
    const struct symbol *label = NULL;
    for (size_t at =
             count_keys_up_to(symbols->items, symbols->count, sizeof *symbols->items, address);
         at-- > 0;) {
        const struct symbol *symbol = &symbols->items[at];
        if (symbol->size)
            return address - symbol->address < symbol->size ? symbol : label;
        if (!label && address - symbol->address < LABEL_REACH && at + 1 < symbols->count)
            label = symbol;
    }
    return label;
}

static bool attribute_value(Dwarf_Die *die, unsigned name, Dwarf_Word *value) {
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), value) == 0;
}

// Intrinsics such as __rdtsc() are inline functions marked artificial.
static void leave_intrinsic(Dwarf_Die *unit, Dwarf_Addr address, const char **file, int *line) {
    Dwarf_Die *scopes = NULL;
    Dwarf_Files *files;
    Dwarf_Word file_index, call_line;
    int count = dwarf_getscopes(unit, address, &scopes), at = 0;
    while (at < count && dwarf_tag(&scopes[at]) == DW_TAG_lexical_block)
        at++;
    if (at < count && dwarf_hasattr_integrate(&scopes[at], DW_AT_artificial) &&
        attribute_value(&scopes[at], DW_AT_call_file, &file_index) &&
        attribute_value(&scopes[at], DW_AT_call_line, &call_line) &&
        dwarf_getsrcfiles(unit, &files, NULL) == 0) {
        *file = dwarf_filesrc(files, file_index, NULL, NULL);
        *line = (int)call_line;
    }
    free(scopes);
}

// libdw would open whatever host file the executable names as the rest of its debugging data.
static Dwarf *open_if_self_contained(Elf *elf) {
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    const char *name;
    const void *build;
    if (!dwarf || dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &build) == 0)
        return dwarf;
    dwarf_end(dwarf);
    return NULL;
}

// Not every compiler writes .debug_aranges, so the units are asked one by one. The address is the
// file's own.
static Dwarf_Line *find_line(struct symbols *symbols, uint64_t address, Dwarf_Die *die) {
    if (!symbols->dwarf && symbols->elf)
        symbols->dwarf = symbols->is_trusted ? dwarf_begin_elf(symbols->elf, DWARF_C_READ, NULL)
                                             : open_if_self_contained(symbols->elf);
    for (Dwarf_CU *unit = NULL; symbols->dwarf && dwarf_get_units(symbols->dwarf, unit, &unit, NULL,
                                                                  NULL, die, NULL) == 0;) {
        Dwarf_Line *row = dwarf_haspc(die, address) > 0 ? dwarf_getsrc_die(die, address) : NULL;
        if (row)
            return row;
    }
    return NULL;
}

bool symbols_line(struct symbols *symbols, uint64_t address, const char **file, int *line) {
    Dwarf_Die unit;
    Dwarf_Line *row = find_line(symbols, address - symbols->bias, &unit);
    if (!row || dwarf_lineno(row, line) != 0)
        return false;
    *file = dwarf_linesrc(row, NULL, NULL);
    leave_intrinsic(&unit, address - symbols->bias, file, line);
    return *file != NULL;
}

void symbols_visit_inlined(struct symbols *symbols, uint64_t address, inlined_visitor *visit,
                           void *context) {
    Dwarf_Die unit, *innermost = NULL, *scopes = NULL;
    Dwarf_Files *files;
    Dwarf_Word file_index, line;
    address -= symbols->bias;
    if (!find_line(symbols, address, &unit) || dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return;
    const int count = dwarf_getscopes(&unit, address, &innermost) > 0
                          ? dwarf_getscopes_die(innermost, &scopes)
                          : 0;
    bool is_first = true;
    for (int i = 0; i < count; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        // symbols_line() has left an intrinsic already.
        if (!(is_first && dwarf_hasattr_integrate(&scopes[i], DW_AT_artificial)) &&
            attribute_value(&scopes[i], DW_AT_call_file, &file_index) &&
            attribute_value(&scopes[i], DW_AT_call_line, &line))
            visit(context, dwarf_diename(&scopes[i]), dwarf_filesrc(files, file_index, NULL, NULL),
                  (int)line);
        is_first = false;
    }
    free(innermost);
    free(scopes);
}

void symbols_describe(struct symbols *symbols, uint64_t address, char *text, size_t size) {
    const struct symbol *symbol = symbols_by_address(symbols, address);
    char offset[24] = "", source[256] = "";
    const char *file;
    int line;
    if (!symbol) {
        snprintf(text, size, "0x%" PRIx64, address);
        return;
    }
    if (address > symbol->address)
        snprintf(offset, sizeof offset, "+0x%" PRIx64, address - symbol->address);
    if (symbols_line(symbols, address, &file, &line))
        snprintf(source, sizeof source, ", %s:%d", file, line);
    snprintf(text, size, "0x%" PRIx64 " (%s%s%s)", address, symbol->name, offset, source);
}
