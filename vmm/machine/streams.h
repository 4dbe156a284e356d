// Connects the guest's standard input, output and error to the outside. Input comes from the
// image's tape (image.h). Output is hashed into the state, kept in a history, and echoed if the
// machine's options ask for that.
#pragma once

#include "vmm/machine/machine.h"

// Takes the next `size` bytes of input, and returns how many there are. There are fewer only at the
// end of the input, or at the end of a line from a terminal. So the guest cannot see in what pieces
// a pipe happened to deliver them. The bytes stay valid until the next call.
size_t streams_read(struct machine *machine, size_t size, const uint8_t **bytes);

// Reads the rest of our standard input for a caller that needs it all, adding it to `bytes`.
void streams_read_rest(struct buffer *bytes);

// For the embedder's signal handler to call at each tick. It tells the user, once, of a long wait
// for input.
void streams_tick(struct host *host);

// `descriptor` is 1 or 2.
void streams_write(struct machine *machine, int descriptor, const uint8_t *bytes, size_t size);
