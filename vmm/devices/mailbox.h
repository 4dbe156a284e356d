// The mailbox is a queue of messages from the host to the guest's init (guest/init/protocol.h).
// Init takes each message out with a hypercall.
//
// Init must also be woken when a message arrives. For that the mailbox has a "bell", which is a
// second serial port that receives one byte for each message. A stock kernel turns that into a file
// descriptor that init can wait on, so no kernel module of ours is needed.
#pragma once

#include "guest/init/protocol.h"
#include "vmm/base/error.h"
#include "vmm/devices/serial.h"

enum { MAILBOX_BELL_PORT = 0x2f8, MAILBOX_BELL_LINE = 3 };
enum { MAILBOX_WORDS = 2 * sizeof(struct init_message) / sizeof(uint64_t) };

struct mailbox {
    struct serial bell;
    uint64_t count;
    // The messages, oldest first, each padded with zeros to whole words.
    uint64_t words[MAILBOX_WORDS];
};

extern const struct field mailbox_fields[];

device_read mailbox_read;
device_write mailbox_write;

bool mailbox_has_room(const struct mailbox *mailbox, size_t size);

// Adds a message and rings the bell. A refused message changes nothing.
bool mailbox_post(struct machine *machine, uint64_t type, const void *bytes, size_t size,
                  struct error *error);

// How many bytes of `words` the oldest message takes, with its header. 0 if there is none.
size_t mailbox_first_bytes(const struct mailbox *mailbox);
void mailbox_drop_first(struct mailbox *mailbox);

// Has init stop every other process before any of them runs another instruction of its own. A
// message cannot do that, since Linux passes the bell's bytes on through a worker thread that must
// wait its turn. A pulse of the ring indicator wakes init from the interrupt itself.
void mailbox_ask_to_freeze(struct machine *machine);
