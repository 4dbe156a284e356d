// What init and the VMM (vmm/linux/hypercalls.c) say to each other. These operations share
// DEJAVM_SYSCALL with the SDK's, and return a negative errno when they are misused.
#pragma once

enum init_call {
    INIT_BOOTED = 0x100, // (): all before this is the same for every seed, disk and job
    INIT_ATTACH,         // (seed[INIT_SEED_BYTES]): attaches the disk; returns the job's size
    INIT_JOB,            // (bytes, size): copies the job
    INIT_READ,           // (bytes, size): standard input; returns how much, and 0 at its end
    INIT_WRITE,          // (bytes, size, descriptor)
    INIT_END,            // (status): the command ended with this status of wait()
    INIT_ERROR,          // (text): init cannot do its work
};

enum { INIT_SEED_BYTES = 32, INIT_TRANSFER_BYTES = 64 << 10 };
