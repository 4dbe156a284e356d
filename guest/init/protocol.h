// What init and the VMM (vmm/linux/hypercalls.c) say to each other. These operations share
// DEJAVM_SYSCALL with the SDK's, and return a negative errno when they are misused.
#pragma once

#include <stdint.h>

enum init_call {
    INIT_BOOTED = 0x100, // (): all before this is the same for every seed, disk and job
    INIT_ATTACH,         // (seed[INIT_SEED_BYTES]): attaches the disk; returns the job's size
    INIT_JOB,            // (bytes, size): copies the job
    INIT_READ,           // (bytes, size): standard input; returns how much, and 0 at its end
    INIT_WRITE,          // (bytes, size, descriptor)
    INIT_END,            // (status): the command ended with this status of wait()
    INIT_ERROR,          // (text): init cannot do its work
    INIT_RECEIVE,        // (struct init_message *): takes the oldest; returns 0 if there is none
};

enum { INIT_SEED_BYTES = 32, INIT_TRANSFER_BYTES = 64 << 10, INIT_MESSAGE_BYTES = 64 << 10 };

// Recordings hold these numbers. lua/dejavm/journal.lua names them, and mailbox.c carries them out.
enum init_message_type {
    INIT_MESSAGE_KEYS,   // typed at the command's terminal
    INIT_MESSAGE_WINDOW, // a struct init_window: the terminal's new size
    INIT_MESSAGE_TYPES,
};

struct init_message {
    uint32_t type, size;
    char bytes[INIT_MESSAGE_BYTES];
};

struct init_window {
    uint16_t columns, rows;
};
