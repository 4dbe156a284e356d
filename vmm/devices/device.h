// The shape of a device: plain data in struct pc, a field list, and two callbacks that are the same
// for ports and for memory. linux/board.c has the table of where each one is.
//
// The list says which values the code relies on, since a file can hold any: see fields.h.
//
// A device that takes time keeps a deadline on the virtual clock. It never acts because a run
// stopped or a snapshot was taken.
#pragma once

#include "vmm/machine/clock.h"

struct machine;

// `offset` is from the start of the device. The bus cuts values down to `size` bytes.
typedef uint64_t device_read(struct machine *machine, uint64_t offset, unsigned size);
typedef void device_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value);
