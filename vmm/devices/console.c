#include "vmm/devices/console.h"

#include "vmm/devices/pc.h"

// In halves, because a field has at most 4096 bytes.
#define HALF(text, index) \
    { \
        .name = (text), .offset = offsetof(struct console, tail) + (index)*CONSOLE_TAIL_BYTES / 2, \
        .size = CONSOLE_TAIL_BYTES / 2 \
    }

const struct field console_fields[] = {
    FIELD_BELOW(struct console, bytes, COUNT_LIMIT),
    HALF("tail_low", 0),
    HALF("tail_high", 1),
    {0},
};

void console_put(struct machine *machine, uint8_t byte) {
    struct console *console = &machine_pc(machine)->console;
    if (byte == '\r')
        return;
    console->tail[console->bytes++ % CONSOLE_TAIL_BYTES] = byte;
    if (machine->options.shows_console)
        fputc(byte, stderr);
}

// Where the first line begins that the ring has not cut. If it holds only one, that will do.
static uint64_t first_whole_line(const struct console *console) {
    if (console->bytes <= CONSOLE_TAIL_BYTES)
        return 0;
    uint64_t oldest = console->bytes - CONSOLE_TAIL_BYTES;
    for (uint64_t i = oldest; i + 1 < console->bytes; i++)
        if (console->tail[i % CONSOLE_TAIL_BYTES] == '\n')
            return i + 1;
    return oldest;
}

void console_tail(const struct console *console, struct buffer *text) {
    for (uint64_t i = first_whole_line(console); i < console->bytes; i++)
        *buffer_extend(text, 1) = console->tail[i % CONSOLE_TAIL_BYTES];
}
