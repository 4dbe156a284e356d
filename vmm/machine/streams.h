// The guest's standard input, output and error.
#pragma once

#include "vmm/machine/machine.h"

// Takes the next `size` bytes of input. There are fewer only at the end of input (or of a line,
// from a terminal), so how a pipe happens to deliver them does not show. They stay valid until the
// next call.
size_t streams_read(struct machine *machine, size_t size, const uint8_t **bytes);

// Reads the rest of our standard input for a caller that needs it all, adding it to `bytes`.
void streams_read_rest(struct buffer *bytes);

// For the embedder's signal handler to call at each tick. It tells the user, once, of a long wait
// for input.
void streams_tick(struct host *host);

// `descriptor` is 1 or 2.
void streams_write(struct machine *machine, int descriptor, const uint8_t *bytes, size_t size);
