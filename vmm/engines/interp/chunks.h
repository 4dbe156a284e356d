// The window (window.h) shares the addresses of this process with the VMM's own memory. A chunk is
// a range of 128 MiB that has been reserved for the window, and so has nothing of the host in it.
//
// Before translated code uses an address, it reads the byte at GS plus bits 15 to 46 of that
// address. The table there has one page for each chunk, which can be read only if the chunk is
// reserved. So this probe faults for any address at which the host might keep something, and it
// changes no flag. An address with higher bits set faults by itself.
#pragma once

#include "vmm/memory/page.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    PROBE_SHIFT = 15,
    CHUNK_BITS = PROBE_SHIFT + 12,
    // So much on each side of a chunk is reserved too. One probe therefore serves addresses nearby.
    CHUNK_GUARD_BYTES = 64 << 10,
    MOST_CHUNKS = 64,
};

// Sets up the table and GS. Returns false if the host refuses.
bool chunks_start(void);

// Returns the number of the chunk that has `address`, below MOST_CHUNKS, or -1 if it is not
// reserved. A chunk stays for as long as the process lives.
int chunks_find(uint64_t address);

// The same, but reserves the chunk if the host has nothing there.
int chunks_reserve(uint64_t address);

size_t chunks_count(void);
uint64_t chunks_address(size_t number);

// Given the address of a fault of the host, returns about the one that the guest was to use.
uint64_t chunks_faulting_address(uint64_t host_address);

static inline uint8_t *window_bytes(uint64_t address) {
    return (uint8_t *)address; // NOLINT(performance-no-int-to-ptr): that is the window's purpose
}
