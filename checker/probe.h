// Moves a machine by less than a whole exit, to places that every replay can find again.
#pragma once

#include "vmm/machine/machine.h"

enum stride {
    STRIDE_NONE,           // only picks the thread that runs next
    STRIDE_INSTRUCTION,    // one instruction
    STRIDE_GENERATED_CODE, // to code made at run time that has not run in this series of probes
    STRIDE_NEW_CODE,       // to any such code
    STRIDE_EXIT,           // to the next exit, which is not yet served
};

enum probe_outcome { PROBE_MOVED, PROBE_AT_EXIT, PROBE_ENDED, PROBE_GAVE_UP, PROBE_FAILED };

// A series of probes. Start it zeroed.
struct probe {
    struct new_code_finder *finder;
    enum stride stride;
};

enum probe_outcome probe_advance(struct probe *probe, struct machine *machine, enum stride stride,
                                 uint64_t patience_ns, struct error *error);

// Must come before anything but a snapshot or a hash is done to the machine.
void probe_finish(struct probe *probe);
