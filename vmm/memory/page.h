// Memory is managed in pages of 4 KiB. This file has the arithmetic on pages, and the access rights
// that a page can have.
#pragma once

#include <stdint.h>

#define PAGE_BYTES UINT64_C(4096)

// The same values as mmap's PROT_ bits.
enum { RIGHT_READ = 1, RIGHT_WRITE = 2, RIGHT_EXECUTE = 4, RIGHTS_ALL = 7 };

static inline uint64_t page_floor(uint64_t address) {
    return address & ~(PAGE_BYTES - 1);
}

static inline uint64_t page_ceiling(uint64_t address) {
    return page_floor(address + PAGE_BYTES - 1);
}

// Returns the number of bytes from `address` to the end of its page.
static inline uint64_t page_remainder(uint64_t address) {
    return PAGE_BYTES - address % PAGE_BYTES;
}
