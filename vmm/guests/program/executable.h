// A static x86-64 ELF executable, checked and placed. All addresses are the guest's.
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

// The place of an opcode that may belong to a leaking instruction; see sites.c.
struct site {
    uint64_t address;
    bool is_certain;
    uint32_t steps_spent; // on the page of an uncertain one; see suspects.c
};

struct executable {
    struct buffer file;
    uint64_t bias; // what is added to the file's addresses
    uint64_t entry, headers_address, header_count;
    bool has_executable_stack;
    struct {
        struct segment *items;
        size_t count, capacity;
    } segments;
    struct ranges code;      // sorted; sections where there are any, or else segments
    struct ranges functions; // sorted; those whose extent the symbols or the unwind tables give
    struct symbols *symbols;
    struct {
        struct site *items;
        size_t count, capacity;
    } sites; // sorted; empty until sites_find()
    bool has_sites;
};

struct executable *executable_open(const char *path, struct error *error);
// Takes the file over. `path` is only for messages.
struct executable *executable_from(struct buffer file, const char *path, struct error *error);

void executable_close(struct executable *executable);

// The file's bytes at `address`, and how many follow in the segment; NULL if there are none.
const uint8_t *executable_bytes(const struct executable *executable, uint64_t address,
                                size_t *size);

// The range that holds `address`, or NULL.
const struct range *ranges_find(const struct ranges *ranges, uint64_t address);
