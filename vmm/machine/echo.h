// Echoing means copying the guest's output to DejaVM's own standard output and error.
//
// That would be simple but for one case. A program guest that turns out to need a kernel is started
// again inside Linux, and the user must see its output only once. So the output of the first
// attempt is held back for a while, and is dropped if the attempt ends in that time.
//
// If some has been shown already, the second attempt must repeat it. The repeated bytes are
// compared, and are not shown again. They may differ, for example if the program prints the time.
// So output that went to a file is truncated away before the second attempt, and on a terminal the
// user is told and the output begins again.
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
