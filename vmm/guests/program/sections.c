#include "vmm/guests/program/sections.h"

#include "vmm/base/allocate.h"
#include "vmm/memory/page.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

static void add_if_in_file(const struct executable *executable, struct ranges *ranges,
                           uint64_t start, uint64_t size) {
    size_t available;
    if (size && executable_bytes(executable, start, &available) && size <= available)
        APPEND(*ranges, (struct range){start, start + size});
}

// How a CIE's entries give their addresses. The byte for 'R' is the last of its augmentation data.
static uint8_t address_encoding(const Dwarf_CIE *cie) {
    bool has_encoding =
        strchr(cie->augmentation, 'R') && cie->augmentation_data && cie->augmentation_data_size;
    return has_encoding ? cie->augmentation_data[cie->augmentation_data_size - 1] : DW_EH_PE_omit;
}

// Stripping leaves .eh_frame, which gives the extent of nearly every compiled function.
static void read_unwind_table(struct executable *executable, const Elf_Data *section,
                              uint64_t address) {
    Elf_Data data = *section;
    const unsigned char *identity = executable->file.bytes;
    Dwarf_CFI_Entry entry, parent;
    for (Dwarf_Off offset = 0, next, unused;
         dwarf_next_cfi(identity, &data, true, offset, &next, &entry) == 0; offset = next) {
        if (dwarf_cfi_cie_p(&entry) || entry.fde.end - entry.fde.start < 8 ||
            dwarf_next_cfi(identity, &data, true, entry.fde.CIE_pointer, &unused, &parent) != 0 ||
            !dwarf_cfi_cie_p(&parent) ||
            address_encoding(&parent.cie) != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
            continue;
        uint64_t here = address + (entry.fde.start - (const uint8_t *)data.d_buf);
        add_if_in_file(executable, &executable->functions, here + (int32_t)load32(entry.fde.start),
                       load32(entry.fde.start + 4));
    }
}

static void read_sections(struct executable *executable) {
    Elf *elf = executable->symbols->elf;
    size_t names;
    GElf_Shdr header;
    uint64_t unwind_bytes = 0; // more than the file has, if sections overlap
    if (elf_getshdrstrndx(elf, &names))
        return;
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name);
        const Elf_Data *data =
            name && strcmp(name, ".eh_frame") == 0 ? elf_rawdata(section, NULL) : NULL;
        if (data && data->d_buf && (unwind_bytes += data->d_size) <= executable->file.size)
            read_unwind_table(executable, data, header.sh_addr + executable->bias);
        if (header.sh_flags & SHF_EXECINSTR && header.sh_flags & SHF_ALLOC)
            add_if_in_file(executable, &executable->code, header.sh_addr + executable->bias,
                           header.sh_size);
    }
}

// Sorts, and merges ranges that overlap.
static void make_disjoint(struct ranges *ranges) {
    sort_by_key(ranges->items, ranges->count, sizeof *ranges->items);
    size_t kept = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        struct range range = ranges->items[i];
        if (kept && range.start < ranges->items[kept - 1].end)
            ranges->items[kept - 1].end = max64(ranges->items[kept - 1].end, range.end);
        else
            ranges->items[kept++] = range;
    }
    ranges->count = kept;
}

void sections_find_code(struct executable *executable) {
    read_sections(executable);
    bool has_sections = executable->code.count > 0;
    for (size_t i = 0; !has_sections && i < executable->segments.count; i++) {
        const struct segment *segment = &executable->segments.items[i];
        if (segment->rights & RIGHT_EXECUTE)
            add_if_in_file(executable, &executable->code, segment->address, segment->file_size);
    }
    for (size_t i = 0; i < executable->symbols->count; i++) {
        const struct symbol *symbol = &executable->symbols->items[i];
        if (symbol->kind == SYMBOL_FUNCTION)
            add_if_in_file(executable, &executable->functions, symbol->address, symbol->size);
    }
    make_disjoint(&executable->code);
    make_disjoint(&executable->functions);
}
