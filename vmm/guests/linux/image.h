// What a Linux guest is given. The kernel, its command line, the initramfs and the size of memory
// decide the boot. The rest reaches the guest only when init asks for it, so that one cached boot
// serves every command and seed.
#pragma once

#include "vmm/memory/tree.h"

struct linux_image {
    // A machine's image keeps only the hash of the first three.
    struct buffer kernel; // an uncompressed ELF vmlinux
    struct buffer initramfs;
    struct buffer command_line; // with no NUL
    struct hash boot_digest;    // of those three

    store_id disk; // the root file system: read-only EROFS, held in the host's store
    uint64_t disk_bytes;
    struct buffer job; // for init, and opaque to the VMM: the command, its environment and so on
};
