// Maps the addresses of an ELF file to symbol names and source lines. A stripped file simply has
// none.
#pragma once

#include "vmm/base/bytes.h"

#include <libelf.h>

enum symbol_kind { SYMBOL_LABEL, SYMBOL_OBJECT, SYMBOL_FUNCTION };

struct symbol {
    uint64_t address, size;
    const char *name;
    enum symbol_kind kind;
    bool is_global;
    bool is_indirect; // It is a GNU IFUNC, whose code only chooses the real function.
};

enum { FOUND_SYMBOLS = 64 };

struct symbols {
    const struct symbol *found[FOUND_SYMBOLS]; // By the hash of the name.
    struct symbol *items;                      // by address
    size_t count, capacity;
    Elf *elf; // NULL if libelf cannot read the file
    struct Dwarf *dwarf;
    uint64_t bias;
    bool is_trusted; // The file is the host's, and so may name another that has more of its data.
};

// `file` must outlive the result.
struct symbols *symbols_open(const struct buffer *file, uint64_t bias);
void symbols_close(struct symbols *symbols);

const struct symbol *symbols_by_name(struct symbols *symbols, const char *name);
const struct symbol *symbols_by_address(const struct symbols *symbols, uint64_t address);

// The line that the programmer wrote: for a compiler's intrinsic, the line that uses it.
bool symbols_line(struct symbols *symbols, uint64_t address, const char **file, int *line);

// Visits each function that was inlined at an address, the innermost first, with the place of its
// call. Either text may be NULL.
typedef void inlined_visitor(void *context, const char *name, const char *file, int line);
void symbols_visit_inlined(struct symbols *symbols, uint64_t address, inlined_visitor *visit,
                           void *context);

// As "0x401234 (main+0x14, bank.c:12)", leaving out what is not known.
void symbols_describe(struct symbols *symbols, uint64_t address, char *text, size_t size);
