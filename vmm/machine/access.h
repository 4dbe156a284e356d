// These functions are how the VMM reads and writes guest memory. Each checks the whole range first,
// against a program's regions or against the page tables that Linux has loaded. Each write marks
// its page dirty, just as a write by the guest does, so that the next snapshot includes it.
//
// In a program guest, the whole range must have the given `rights`; with 0 it need only be mapped.
// An access that is refused changes nothing.
#pragma once

#include "vmm/cpu/decode.h"
#include "vmm/machine/machine.h"

bool guest_can_access(const struct machine *machine, uint64_t address, uint64_t size,
                      unsigned rights);
bool guest_read(struct machine *machine, uint64_t address, void *bytes, size_t size,
                unsigned rights);
bool guest_write(struct machine *machine, uint64_t address, const void *bytes, size_t size,
                 unsigned rights);

// Returns the 8 bytes at an address, or 0 if they are not mapped.
static inline uint64_t guest_word(struct machine *machine, uint64_t address) {
    uint64_t word = 0;
    guest_read(machine, address, &word, sizeof word, 0);
    return word;
}

// These two access the RAM of a Linux guest by physical address, as a device does.
bool physical_read(struct machine *machine, uint64_t address, void *bytes, size_t size);
bool physical_write(struct machine *machine, uint64_t address, const void *bytes, size_t size);

// Reads a string that ends in NUL. Returns 0, -EFAULT, or -ENAMETOOLONG with as much as fits.
int guest_read_string(struct machine *machine, uint64_t address, char *text, size_t capacity);

// Reads the bytes that an instruction at `address` may have, and returns how many there are.
size_t guest_fetch(struct machine *machine, uint64_t address, uint8_t bytes[MAX_INSTRUCTION_BYTES]);

// Fills in an error that explains why an access with `rights` of 0 was refused, and returns false.
bool fail_unmapped(const struct machine *machine, const char *verb, uint64_t address, uint64_t size,
                   struct error *error);
