// The guest's output, on its way to our own standard output and error.
//
// A program that turns out to need a kernel is started again inside Linux, and the user must get
// its output once. So the first attempt's output is held back for a while, and is simply dropped if
// the attempt ends in that time. Whatever has been shown by then, the second attempt must repeat:
// that is compared, and is not shown again. It may not be able to, if it prints the time, say. So
// what went to a file is taken back at the start, and on a terminal the output can begin anew.
#pragma once

#include "vmm/base/bytes.h"
#include "vmm/base/error.h"

struct host;
struct machine;

// `descriptor` is 1 or 2. A failure ends the machine's run.
void echo_write(struct machine *machine, int descriptor, const uint8_t *bytes, size_t size);

// Writes a message of our own to standard error, in its place among the guest's output. If that is
// dropped, so is the message, since the second attempt gives it again.
void echo_tell(struct host *host, const char *text);

// From now on output belongs to a first attempt.
void echo_hold(struct host *host);

// Shows what is held, and holds no more. Call it before telling the user anything, and before
// waiting for them.
bool echo_release(struct host *host, struct error *error);

// Releases output that has been held for long enough. That is measured in the guest's busy time, so
// it does not depend on the host. Returns how many instructions may run before the next call.
uint64_t echo_release_if_due(struct machine *machine);

// For the signal handler of the host's tick. A guest can take hours over a second of its busy time,
// so this releases output that has been held for too long by the host's clock.
void echo_tick(struct host *host);

// Drops what is held: from now on output belongs to the second attempt. Returns whether the first
// one has shown any.
bool echo_start_again(struct host *host);

// Fails if the second attempt, which has ended, has not repeated all that the first has shown.
bool echo_finish(struct host *host, struct error *error);

void echo_destroy(struct host *host);
