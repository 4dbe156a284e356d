// A struct executable is a static x86-64 ELF file that has been checked and given its load address.
// All the addresses in it are the guest's.
#pragma once

#include "vmm/base/error.h"
#include "vmm/guests/program/symbols.h"

struct segment {
    uint64_t address, memory_size, file_offset, file_size;
    unsigned rights;
};

struct range {
    uint64_t start, end;
};

struct ranges {
    struct range *items;
    size_t count, capacity;
};

// A site is the address of bytes that look like the opcode of a leaking instruction, and so may
// need a trap; see sites.h.
struct site {
    uint64_t address;
    bool is_certain;      // If not, it is only a possible trap site; see trap_sites.h.
    uint32_t steps_spent; // How many instructions have been stepped on the page of a possible site.
};

struct executable {
    struct buffer file;
    uint64_t bias; // What is added to the file's addresses.
    uint64_t entry, headers_address, header_count;
    bool has_executable_stack;
    struct {
        struct segment *items;
        size_t count, capacity;
    } segments;
    struct ranges code;      // Sorted. The sections of code, or the segments if it has no sections.
    struct ranges functions; // Sorted. Those whose extent the symbols or the unwind tables give.
    struct symbols *symbols;
    struct {
        struct site *items;
        size_t count, capacity;
    } sites; // Sorted, and empty until sites_find() is called.
    bool has_sites;
};

struct executable *executable_open(const char *path, struct error *error);
// Takes over the buffer. `path` is used only in messages.
struct executable *executable_from(struct buffer file, const char *path, struct error *error);

void executable_close(struct executable *executable);

// Returns the file's bytes for `address`, and sets `size` to how many follow in the segment.
// Returns NULL if there are none.
const uint8_t *executable_bytes(const struct executable *executable, uint64_t address,
                                size_t *size);

// The range that holds `address`, or NULL.
const struct range *ranges_find(const struct ranges *ranges, uint64_t address);
