// Carries messages from the host to init (guest/init/protocol.h), which takes them by a hypercall.
//
// Each message also rings a bell: a second serial port receives one byte. A stock kernel turns that
// into a descriptor that init can wait on, with no module of ours.
#pragma once

#include "guest/init/protocol.h"
#include "vmm/base/error.h"
#include "vmm/devices/serial.h"

enum { MAILBOX_BELL_PORT = 0x2f8, MAILBOX_BELL_LINE = 3 };
enum { MAILBOX_WORDS = 2 * sizeof(struct init_message) / sizeof(uint64_t) };

struct mailbox {
    struct serial bell;
    uint64_t count;
    uint64_t words[MAILBOX_WORDS]; // messages, oldest first, each padded with zeros to whole words
};

extern const struct field mailbox_fields[];

device_read mailbox_read;
device_write mailbox_write;

bool mailbox_has_room(const struct mailbox *mailbox, size_t size);

// A refused message changes nothing.
bool mailbox_post(struct machine *machine, uint64_t type, const void *bytes, size_t size,
                  struct error *error);

// How many bytes of `words` the oldest message takes, with its header. 0 if there is none.
size_t mailbox_first_bytes(const struct mailbox *mailbox);
void mailbox_drop_first(struct mailbox *mailbox);

// Has init stop every other process before any of them runs another instruction of its own. A
// message cannot do that, since Linux passes the bell's bytes on through a worker thread that must
// wait its turn. A pulse of the ring indicator wakes init from the interrupt itself.
void mailbox_ask_to_freeze(struct machine *machine);
