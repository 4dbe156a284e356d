// A probe advances a program by less than the distance to its next exit, to a point that every run
// of it can find again. The checker uses ever smaller probes to narrow down where two runs first
// differ.
#pragma once

#include "vmm/machine/machine.h"

// How far a probe goes.
enum stride {
    STRIDE_NONE,           // Nowhere. It only picks the thread that runs next.
    STRIDE_INSTRUCTION,    // One instruction.
    STRIDE_GENERATED_CODE, // To code that was made at run time and has not run in this series.
    STRIDE_NEW_CODE,       // To any code that has not run in this series.
    STRIDE_EXIT,           // To the next exit, which is not yet served.
};

enum probe_outcome { PROBE_MOVED, PROBE_AT_EXIT, PROBE_ENDED, PROBE_GAVE_UP, PROBE_FAILED };

// The state of a series of probes. It must start as zeros.
struct probe {
    struct new_code_finder *finder;
    enum stride stride;
};

enum probe_outcome probe_advance(struct probe *probe, struct machine *machine, enum stride stride,
                                 uint64_t patience_ns, struct error *error);

// Ends the series. Call it before doing anything to the machine other than taking a snapshot or a
// hash.
void probe_finish(struct probe *probe);
