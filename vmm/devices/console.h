// The console receives what the kernel writes to the first serial port. It keeps the most recent
// part, so that a panic can be shown to the user.
#pragma once

#include "vmm/devices/device.h"

enum { CONSOLE_TAIL_BYTES = 8192 };

struct console {
    uint64_t bytes;                   // How many have ever been written.
    uint8_t tail[CONSOLE_TAIL_BYTES]; // A ring buffer.
};

extern const struct field console_fields[];

void console_put(struct machine *machine, uint8_t byte);

// Appends the whole lines that the ring holds, and the unfinished last one.
void console_tail(const struct console *console, struct buffer *text);
