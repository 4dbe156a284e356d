// Runs a machine until a condition holds. Where a run stops, and how often, has no effect on what
// the guest does: one long run and many short ones end in the same state.
#pragma once

#include "vmm/machine/machine.h"

// Why a run has stopped. The reasons from STOP_OUTPUT to STOP_COMMAND are conditions that the
// caller has asked for.
enum stop_reason {
    STOP_NONE,
    STOP_OUTPUT,
    STOP_TIME,
    STOP_EXITS,
    STOP_INSTRUCTIONS,
    STOP_BOOT,
    STOP_MARK,
    STOP_REPORT,
    STOP_READ,    // The guest has made the read of a source that the caller waits for.
    STOP_PROBE,   // A probe has asked to stop; see probes/tracer.h.
    STOP_COMMAND, // A command that init was told to start has ended.
    STOP_EXIT,
    STOP_CRASH,
    STOP_DEADLOCK,
    STOP_TIMEOUT, // The limit on the host's real time has passed.
    STOP_ERROR,   // The VMM has failed, not the guest.
    STOP_REASONS,
};

extern const char *const stop_names[STOP_REASONS];

enum { MAX_MARK_BYTES = 256 };

// The caller fills in the first group of members with its conditions, and the run stops at the
// first one that holds. The second group is the result. The same struct can be passed again to
// continue the run, and then remembers the output that it has seen.
struct run {
    // Each is counted from the machine's start, or is NO_LIMIT.
    uint64_t deadline_ns, exit_limit, instruction_limit;
    bool until_boot, until_report, until_command_end;
    const char *text; // Stop once new standard output contains this, unless it is NULL.
    size_t text_size;
    // Stop when the guest calls the SDK's mark with this name; "" for any; or NULL.
    const char *mark;
    bool until_read; // Stop after the read of this source that has this number.
    uint64_t read_source, read_number;

    enum stop_reason reason;
    char mark_reached[MAX_MARK_BYTES];
    const char *read_call; // How that read was made.
    uint64_t read_thread;  // In a program guest, the thread that had run up to then.
    uint64_t report_ns, report_format;
    struct buffer report, recent_output;
    struct error error;
};

enum stop_reason machine_run(struct machine *machine, struct run *run);

// Frees what the run holds, once it will not be continued.
void run_finish(struct run *run);

// Lets idle time pass until the guest has something to run. Returns STOP_NONE then, and otherwise
// the reason why nothing will run before the deadline.
enum stop_reason machine_prepare(struct machine *machine, uint64_t deadline_ns);

// The rest of the VMM calls these when the guest does something that a run may be waiting for.
void run_saw_output(struct run *run, const uint8_t *bytes, size_t size);
void run_saw_mark(struct run *run, const char *name);
void run_saw_report(struct run *run, uint64_t time_ns, uint64_t format, const uint8_t *bytes,
                    size_t size);
void run_saw_boot(struct run *run);
void run_saw_read(struct machine *machine, enum source source, uint64_t number, const char *call);
