#include "checker/probe.h"

#include "checker/new_code.h"
#include "vmm/guests/program/flags.h"
#include "vmm/guests/program/guest.h"
#include "vmm/machine/run.h"

void probe_finish(struct probe *probe) {
    if (probe->finder)
        new_code_stop(probe->finder);
    *probe = (struct probe){0};
}

enum probe_outcome probe_advance(struct probe *probe, struct machine *machine, enum stride stride,
                                 uint64_t patience_ns, struct error *error) {
    if (stride != probe->stride)
        probe_finish(probe);
    probe->stride = stride;
    if (machine_prepare(machine, NEVER_NS) != STOP_NONE)
        return PROBE_ENDED;
    if (stride == STRIDE_NONE)
        return PROBE_MOVED;
    if (!probe->finder && (stride == STRIDE_GENERATED_CODE || stride == STRIDE_NEW_CODE))
        probe->finder = new_code_start(machine, stride == STRIDE_GENERATED_CODE);
    struct engine_exit exit;
    machine->host_deadline_ns = host_clock_ns(CLOCK_KIND_MONOTONIC) + patience_ns;
    bool ran = probe->finder
                   ? new_code_advance(probe->finder, &exit, error)
                   : program_guest.execute(machine, stride == STRIDE_INSTRUCTION ? 1 : NO_LIMIT,
                                           &exit, error);
    machine->host_deadline_ns = 0;
    if (!ran)
        return PROBE_FAILED;
    // Clear the status flags that the program will never read. Some of them are undefined and
    // differ between engines, which would look like a difference between the runs.
    if (exit.kind == EXIT_STEPPED && !probe->finder)
        flags_clear_dead(machine, &exit);
    return exit.kind == EXIT_STEPPED     ? PROBE_MOVED
           : exit.kind == EXIT_ABANDONED ? PROBE_GAVE_UP
                                         : PROBE_AT_EXIT;
}
