// A Linux guest is a stock kernel on the emulated computer of devices/pc.h. Its first process is
// our init (guest/init/), which runs the user's commands and talks to the VMM by hypercalls.
#pragma once

#include "vmm/devices/pc.h"
#include "vmm/guests/linux/image.h"

extern const struct guest_kind linux_guest;

// What the VMM keeps about one machine with a Linux guest, apart from its state.
struct linux_local {
    bool has_looked;
    struct kernel_layout layout; // For probes, on a machine whose state has none.
};

static inline bool machine_is_linux(const struct machine *machine) {
    return machine->image->guest == &linux_guest;
}
