// A hypercall is a call from a process in the guest straight to the VMM, past the guest's kernel.
// This serves those that init makes (guest/init/protocol.h), and those that programs make through
// the SDK (guest/dejavm.h).
#pragma once

#include <stdint.h>

struct machine;

// This is `hypercall` of struct board.
int64_t linux_hypercall(struct machine *machine, const uint64_t arguments[4]);
