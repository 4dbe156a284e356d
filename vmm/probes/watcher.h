// A watcher runs a machine for a debugger. Whenever something of interest happens, such as a
// breakpoint, it makes a note called a sighting. It can stop the run at the first sighting, to go
// forwards, or run on and remember the last, which is how the debugger goes backwards.
//
// Positions here are counts of instructions, and the step at position N leads from N to N + 1.
#pragma once

#include "vmm/calls/calls.h"
#include "vmm/probes/followed_process.h"

#define ANY_THREAD UINT64_MAX

enum sighting_kind {
    SIGHTING_NONE,
    SIGHTING_BREAKPOINT, // The step is the instruction at a breakpoint.
    SIGHTING_WATCHPOINT, // The step uses the bytes of a watchpoint.
    SIGHTING_ARRIVAL,    // The awaited thread is about to make the step.
    SIGHTING_PROGRAM,    // The step is the first of a program that the process has executed.
    // These three are about system calls. They come in this order if they share a position.
    SIGHTING_FORK,      // The step is the thread's first after a call that has made a process.
    SIGHTING_RETURN,    // The step is the thread's first after a system call.
    SIGHTING_CALL,      // The step makes a system call.
    SIGHTING_STEP,      // An ordinary step. This and the next appear only in `last_step`.
    SIGHTING_DIVERSION, // A fault or an interrupt kept the instruction from completing.
    SIGHTING_KINDS,
};

struct sighting {
    enum sighting_kind kind;
    uint64_t position, thread, address;
    unsigned rights;    // For a watchpoint, the accesses that trigger it.
    uint64_t number;    // The number of a system call, or for a fork the pid of the child.
    uint64_t called_at; // For a fork, the position of its system call.
};

// The last system call that a thread has made. A position of 0 stands for "not yet".
struct watched_call {
    uint64_t thread, number, called_at, returned_at;
    // A signal handler may run before a fork's result is seen, and make calls of its own. So the
    // last fork is kept apart, with the RIP and RSP to which it returns.
    struct {
        uint64_t called_at, returned_at, rip, rsp;
    } fork;
};

// What the debugger asks of one run.
struct watch_query {
    bool stops;          // Stop at the first sighting.
    uint64_t thread;     // The thread whose last step is wanted, or ANY_THREAD, or 0 for none.
    bool awaits_thread;  // It is a sighting when that thread is about to run.
    bool excuses_thread; // That thread passes breakpoints without a sighting.
    // While that thread is in this range of code, it has not arrived.
    uint64_t passed_start, passed_size;
    // If `needed_right` is not 0, the thread arrives only once Linux has paged in this byte with
    // that right. Forcing that changes the run.
    uint64_t needed_byte;
    unsigned needed_right;
    bool sees_kernel; // Breakpoints count while the kernel works for the followed process, too.
    bool sees_forks;
    bool caught_calls[SYSCALL_NUMBERS]; // The calls whose start and return are sightings.
    // The debugger has seen this sighting about a system call, and those before it at its position.
    struct sighting known;
};

struct watcher {
    struct watch watch;
    // If set, only one process of a Linux guest is seen. Otherwise all of Linux is thread 1.
    bool follows_command;
    struct followed_process followed;
    // Like `followed`, these must be restored with the machine.
    struct {
        struct watched_call *items;
        size_t count, capacity;
    } calls;

    struct machine *machine;
    struct watch_query query;
    uint64_t running, running_since;
    struct sighting sighting, last_step;
};

// The machine's runs between these two calls are watched, with the breakpoints and watchpoints in
// `watch`. A run that the watcher stops ends as if it had reached its limit of instructions.
void watcher_attach(struct watcher *watcher, struct machine *machine, struct watch_query query);
void watcher_detach(struct watcher *watcher);

void watcher_free(struct watcher *watcher);
