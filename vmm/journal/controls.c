#include "vmm/journal/controls.h"

#include "vmm/guests/program/threads.h"

#include <inttypes.h>
#include <signal.h>

const char *const control_names[CONTROLS] = {
    [CONTROL_PAUSE] = "pause",
    [CONTROL_SLOW] = "slow",
    [CONTROL_DISK_LATENCY] = "disk_latency",
    [CONTROL_READ_ERRORS] = "read_errors",
    [CONTROL_WRITE_ERRORS] = "write_errors",
    [CONTROL_DISK_SEED] = "disk_seed",
    [CONTROL_DISK_FLIP] = "disk_flip",
    [CONTROL_POWER_CUT] = "power_cut",
    [CONTROL_CLOCK_RATE] = "clock_rate",
    [CONTROL_TIME_SLICE] = "time_slice",
    [CONTROL_PRIORITIES] = "priorities",
    [CONTROL_DEMOTION] = "demotion",
    [CONTROL_FREEZE] = "freeze",
    [CONTROL_RESUME] = "resume",
};

// Values must be below it.
static uint64_t limit_of(const struct pc *pc, enum control control) {
    switch (control) {
    case CONTROL_SLOW:
        return MAX_SLOWNESS_NS;
    case CONTROL_DISK_FLIP:
        return pc->data_block.sectors * SECTOR_BYTES * 8;
    case CONTROL_POWER_CUT:
        return POWER_CUTS;
    case CONTROL_CLOCK_RATE:
        return MAX_RATE_PPM + 1;
    default:
        return NEVER_NS;
    }
}

bool control_apply(struct machine *machine, enum control control, uint64_t value,
                   struct error *error) {
    struct pc *pc = &machine->state.pc;
    uint64_t *const settings[CONTROLS] = {
        [CONTROL_PAUSE] = &pc->paused_until_ns,
        [CONTROL_SLOW] = &machine->state.clock.slowness_ns,
        [CONTROL_DISK_LATENCY] = &pc->data_block.extra_latency_ns,
        [CONTROL_READ_ERRORS] = &pc->disk.read_errors_ppm,
        [CONTROL_WRITE_ERRORS] = &pc->disk.write_errors_ppm,
        [CONTROL_DISK_SEED] = &pc->disk.random,
        [CONTROL_TIME_SLICE] = &machine->state.program.fixed_slice_ns,
    };
    if (machine_is_linux(machine) == (control >= CONTROL_TIME_SLICE && control <= CONTROL_DEMOTION))
        return fail(error, "this kind of guest has no control %s", control_names[control]);
    if (value >= limit_of(pc, control))
        return fail(error, "%s cannot be %" PRIu64, control_names[control], value);
    if (settings[control]) {
        *settings[control] = value;
    } else if (control == CONTROL_CLOCK_RATE) {
        clock_set_rate(&machine->state.clock, value);
    } else if (control == CONTROL_PRIORITIES) {
        threads_prioritise(machine, value);
    } else if (control == CONTROL_DEMOTION) {
        threads_demote(machine, value);
    } else if (control == CONTROL_FREEZE) {
        mailbox_ask_to_freeze(machine);
    } else if (control == CONTROL_RESUME) {
        machine->state.result = (struct result){0};
    } else if (control == CONTROL_DISK_FLIP) {
        disk_flip(machine, value);
    } else {
        disk_cut_power(machine, value);
        machine_crash(machine, SIGKILL, NO_ADDRESS, "the power was cut");
    }
    return true;
}
