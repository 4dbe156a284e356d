// A program guest is one statically linked Linux executable that runs without a kernel. The VMM
// plays the kernel's part: it loads the program, schedules its threads and serves its system calls.
#pragma once

#include "vmm/guests/program/image.h"
#include "vmm/guests/program/process.h"

extern const struct guest_kind program_guest;

// The checker can hide code from the guest's CPU in order to learn when it first runs; see
// checker/new_code.c. While it does so, it is asked which rights each executable page is to have.
struct hidden_code {
    unsigned (*narrow_rights)(struct hidden_code *hidden_code, uint64_t page, unsigned rights);
};

// What the VMM keeps about one machine with a program guest, apart from its state.
struct program_local {
    struct hidden_code *hidden_code; // NULL unless code is being hidden.
    bool is_stepping_sites;          // See trap_sites.c.
    struct {
        uint64_t exits, ticks, still_ticks, gpr[GPR_COUNT];
    } stall; // See stalls.c.
};

static inline struct program_local *program_local(const struct machine *machine) {
    return machine->guest_local;
}
