// The other end of guest/init/protocol.h and, in a Linux guest, of guest/dejavm.h.
#pragma once

#include <stdint.h>

struct machine;

// As `hypercall` in struct board.
int64_t linux_hypercall(struct machine *machine, const uint64_t arguments[4]);
