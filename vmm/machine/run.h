// Running a machine. Where a run stops, and how often, has no effect on what the guest does.
#pragma once

#include "vmm/machine/machine.h"

enum stop_reason {
    STOP_NONE,
    STOP_OUTPUT,
    STOP_TIME,
    STOP_EXITS,
    STOP_INSTRUCTIONS,
    STOP_BOOT,
    STOP_MARK,
    STOP_REPORT,
    STOP_COMMAND, // one that a message started in Linux has ended
    STOP_EXIT,
    STOP_CRASH,
    STOP_DEADLOCK,
    STOP_TIMEOUT, // of the host
    STOP_ERROR,   // ours, not the guest's
    STOP_REASONS,
};

extern const char *const stop_names[STOP_REASONS];

enum { MAX_MARK_BYTES = 256 };

// A run ends at the first condition that holds. It can be continued, and then remembers the output
// that it has seen.
struct run {
    uint64_t deadline_ns, exit_limit, instruction_limit; // counted from the start, or NO_LIMIT
    bool until_boot, until_report, until_command_end;
    const char *text; // to appear in new standard output, or NULL
    size_t text_size;
    const char *mark; // "" for any mark, or NULL

    enum stop_reason reason;
    char mark_reached[MAX_MARK_BYTES];
    uint64_t report_ns, report_format;
    struct buffer report, recent_output;
    struct error error;
};

enum stop_reason machine_run(struct machine *machine, struct run *run);

// Frees what the run holds, once it will not be continued.
void run_finish(struct run *run);

// Lets time pass until there is something to run. Returns STOP_NONE, or why nothing will.
enum stop_reason machine_prepare(struct machine *machine, uint64_t deadline_ns);

// The guest did something that a run may be waiting for.
void run_saw_output(struct run *run, const uint8_t *bytes, size_t size);
void run_saw_mark(struct run *run, const char *name);
void run_saw_report(struct run *run, uint64_t time_ns, uint64_t format, const uint8_t *bytes,
                    size_t size);
void run_saw_boot(struct run *run);
