#include "vmm/guests/program/executable.h"

#include "vmm/base/allocate.h"
#include "vmm/base/file.h"
#include "vmm/guests/program/sections.h"
#include "vmm/memory/page.h"

#include <elf.h>
#include <stdlib.h>

#define MAX_EXECUTABLE_BYTES (UINT64_C(2) << 30)
#define POSITION_INDEPENDENT_BASE UINT64_C(0x555555400000)
#define SEGMENTS_END UINT64_C(0x7f0000000000)

enum { MAX_SEGMENTS = (64 << 10) / sizeof(Elf64_Phdr) }; // as in Linux

static bool truncated(const char *path, const char *part, struct error *error) {
    return fail(error, "%s is a truncated ELF file: it ends before its %s", path, part);
}

static bool read_header(const struct buffer *file, const char *path, Elf64_Ehdr *header,
                        struct error *error) {
    if (file->size >= 2 && memcmp(file->bytes, "#!", 2) == 0)
        return fail(error, "%s is a script, not an ELF executable; run a static interpreter on it",
                    path);
    if (file->size < SELFMAG || memcmp(file->bytes, ELFMAG, SELFMAG) != 0)
        return fail(error, "%s is not an ELF executable", path);
    if (file->size > EI_CLASS && file->bytes[EI_CLASS] == ELFCLASS32)
        return fail(error, "%s is a 32-bit ELF file; DejaVM runs only 64-bit x86-64 programs",
                    path);
    if (file->size < sizeof *header)
        return truncated(path, "header", error);
    memcpy(header, file->bytes, sizeof *header);
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_machine != EM_X86_64)
        return fail(error,
                    "%s is an ELF file for another architecture (machine type %u); DejaVM runs "
                    "only x86-64 programs",
                    path, header->e_machine);
    if (header->e_ident[EI_OSABI] != ELFOSABI_SYSV && header->e_ident[EI_OSABI] != ELFOSABI_GNU)
        return fail(error,
                    "%s is an ELF file for another operating system (ABI %u); DejaVM runs only "
                    "Linux programs",
                    path, header->e_ident[EI_OSABI]);
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return fail(error, "%s is an ELF file but not an executable; link it with -static", path);
    if (header->e_phentsize != sizeof(Elf64_Phdr))
        return fail(error, "%s is a damaged ELF file: its program headers have the wrong size",
                    path);
    if (!buffer_holds(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
        return truncated(path, "program headers", error);
    if (header->e_shoff &&
        !buffer_holds(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return truncated(path, "section headers", error);
    return true;
}

static bool add_segment(struct executable *executable, const Elf64_Phdr *load, const char *path,
                        struct error *error) {
    struct segment segment = {
        load->p_vaddr + executable->bias, load->p_memsz, load->p_offset, load->p_filesz,
        (load->p_flags & PF_R ? RIGHT_READ : 0) | (load->p_flags & PF_W ? RIGHT_WRITE : 0) |
            (load->p_flags & PF_X ? RIGHT_EXECUTE : 0)};
    if (segment.file_size &&
        !buffer_holds(&executable->file, segment.file_offset, segment.file_size))
        return truncated(path, "segments", error);
    if (segment.file_size > segment.memory_size || segment.address < PAGE_BYTES ||
        segment.address > SEGMENTS_END || segment.memory_size > SEGMENTS_END - segment.address ||
        (segment.address - segment.file_offset) % PAGE_BYTES ||
        executable->segments.count >= MAX_SEGMENTS)
        return fail(error, "%s is a damaged ELF file: a segment has an impossible address or size",
                    path);
    APPEND(executable->segments, segment);
    return true;
}

static bool read_segments(struct executable *executable, const Elf64_Ehdr *header, const char *path,
                          struct error *error) {
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr entry;
        memcpy(&entry, executable->file.bytes + header->e_phoff + i * sizeof entry, sizeof entry);
        if (entry.p_type == PT_INTERP)
            return fail(error, "%s is dynamically linked, so it needs a Linux guest", path);
        if (entry.p_type == PT_GNU_STACK)
            executable->has_executable_stack = entry.p_flags & PF_X;
        if (entry.p_type != PT_LOAD || entry.p_memsz == 0)
            continue;
        if (!add_segment(executable, &entry, path, error))
            return false;
        if (header->e_phoff - entry.p_offset < entry.p_filesz)
            executable->headers_address =
                executable->bias + entry.p_vaddr + (header->e_phoff - entry.p_offset);
    }
    return true;
}

static bool parse(struct executable *executable, const char *path, struct error *error) {
    Elf64_Ehdr header = {0};
    if (!read_header(&executable->file, path, &header, error))
        return false;
    executable->bias = header.e_type == ET_DYN ? POSITION_INDEPENDENT_BASE : 0;
    executable->entry = header.e_entry + executable->bias;
    executable->header_count = header.e_phnum;
    if (!read_segments(executable, &header, path, error))
        return false;
    size_t size;
    if (!header.e_entry || !executable_bytes(executable, executable->entry, &size))
        return fail(error, "%s is an ELF file with no entry point: a library, or damaged", path);
    executable->symbols = symbols_open(&executable->file, executable->bias);
    sections_find_code(executable);
    return true;
}

struct executable *executable_from(struct buffer file, const char *path, struct error *error) {
    struct executable *executable = allocate(sizeof *executable);
    executable->file = file;
    if (parse(executable, path, error))
        return executable;
    executable_close(executable);
    return NULL;
}

struct executable *executable_open(const char *path, struct error *error) {
    struct buffer file = {0};
    if (file_read(path, MAX_EXECUTABLE_BYTES, &file, error))
        return executable_from(file, path, error);
    buffer_free(&file);
    return NULL;
}

void executable_close(struct executable *executable) {
    if (executable->symbols)
        symbols_close(executable->symbols);
    free(executable->segments.items);
    free(executable->code.items);
    free(executable->functions.items);
    free(executable->sites.items);
    buffer_free(&executable->file);
    free(executable);
}

const uint8_t *executable_bytes(const struct executable *executable, uint64_t address,
                                size_t *size) {
    for (size_t i = 0; i < executable->segments.count; i++) {
        const struct segment *segment = &executable->segments.items[i];
        uint64_t offset = address - segment->address;
        if (offset < segment->file_size) {
            *size = segment->file_size - offset;
            return executable->file.bytes + segment->file_offset + offset;
        }
    }
    *size = 0;
    return NULL;
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address) {
    size_t at = count_keys_up_to(ranges->items, ranges->count, sizeof *ranges->items, address);
    return at && address < ranges->items[at - 1].end ? &ranges->items[at - 1] : NULL;
}
