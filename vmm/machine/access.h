// The VMM's only way to guest memory. Every range is checked, against a program's regions or the
// page tables that Linux has loaded, and every write is tracked like the guest's own.
//
// `rights` are what the whole range must have in a program; with 0, being mapped is enough. A
// refused access changes nothing.
#pragma once

#include "vmm/cpu/decode.h"
#include "vmm/machine/machine.h"

bool guest_can_access(const struct machine *machine, uint64_t address, uint64_t size,
                      unsigned rights);
bool guest_read(struct machine *machine, uint64_t address, void *bytes, size_t size,
                unsigned rights);
bool guest_write(struct machine *machine, uint64_t address, const void *bytes, size_t size,
                 unsigned rights);

// RAM by physical address, in a Linux guest.
bool physical_read(struct machine *machine, uint64_t address, void *bytes, size_t size);
bool physical_write(struct machine *machine, uint64_t address, const void *bytes, size_t size);

// Reads a string that ends in NUL. Returns 0, -EFAULT, or -ENAMETOOLONG with as much as fits.
int guest_read_string(struct machine *machine, uint64_t address, char *text, size_t capacity);

// Reads the bytes that an instruction at `address` may have, and returns how many there are.
size_t guest_fetch(struct machine *machine, uint64_t address, uint8_t bytes[MAX_INSTRUCTION_BYTES]);

// Explains why an access with no rights was refused.
bool fail_unmapped(const struct machine *machine, const char *verb, uint64_t address, uint64_t size,
                   struct error *error);
