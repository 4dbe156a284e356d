// A device is emulated hardware of a Linux guest. It consists of plain data in struct pc (pc.h), a
// field list for that data, and a callback each for reads and writes. The callbacks have the same
// form for port I/O and for memory-mapped I/O. guests/linux/board.c has the table that gives each
// device its address.
//
// A state from a file can hold any values, so the field list must say which ones the code relies
// on; see base/fields.h.
//
// A device never reads the host. If its work takes time, it keeps a deadline on the virtual clock,
// and it never acts because a run stopped or a snapshot was taken.
#pragma once

#include "vmm/machine/clock.h"

struct machine;

// `offset` is counted from the start of the device. The board truncates values to `size` bytes.
typedef uint64_t device_read(struct machine *machine, uint64_t offset, unsigned size);
typedef void device_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value);
