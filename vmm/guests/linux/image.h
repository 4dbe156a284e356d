// What a Linux guest is given. The boot depends only on the kernel, its command line, the initramfs
// and the size of memory. The files, the job and the seed reach the guest only when init asks for
// them after the boot, so one cached boot serves every command and seed.
#pragma once

#include "vmm/machine/image.h"

struct linux_recipe {
    struct buffer kernel; // An uncompressed ELF vmlinux.
    struct buffer initramfs;
    struct buffer command_line; // It has no NUL at its end.
    struct buffer job;          // Tells init the command, its environment and so on.
};

// The loader copies the kernel, the initramfs and the command line straight into the guest's
// memory, so the image keeps only their hash. The files and the job are in struct image.
struct linux_image {
    struct hash boot_digest;
};

extern const struct image_kind linux_image_kind;

// This is only for the image of a Linux guest.
static inline struct linux_image *linux_image(const struct image *image) {
    return (struct linux_image *)image->own;
}
