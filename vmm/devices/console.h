// The far end of the serial line: it remembers the last that the kernel said.
#pragma once

#include "vmm/devices/device.h"

enum { CONSOLE_TAIL_BYTES = 8192 };

struct console {
    uint64_t bytes;                   // ever written
    uint8_t tail[CONSOLE_TAIL_BYTES]; // a ring
};

extern const struct field console_fields[];

void console_put(struct machine *machine, uint8_t byte);

// Appends the whole lines that the ring holds, and the unfinished last one.
void console_tail(const struct console *console, struct buffer *text);
