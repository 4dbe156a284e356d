// What the machines of one process share. The embedder owns it, and it outlives them all.
#pragma once

#include "vmm/engines/kvm/kvm.h"

#include <signal.h>

// The embedder is expected to interrupt the process with a signal at this interval, and to count
// `ticks` up. It is what lets a run notice a time-out, or a thread that spins.
enum { HOST_TICK_MS = 100 };

struct host {
    struct store *store;
    struct kvm_device *kvm;            // opened when first needed
    struct translations *translations; // likewise
    struct coverage *coverage;         // likewise
    struct echo *echo;                 // or NULL, if no output has ever been held
    // storage/ keeps a cache here, together with the function that frees it.
    struct tree_memo *tree_memo;
    void (*destroy_tree_memo)(struct tree_memo *memo);
    volatile sig_atomic_t ticks, out_of_time;
    // If set, is told of each translation, in the middle of a run. It may look but not change.
    void (*on_translation)(void *context, struct machine *machine, uint64_t address,
                           const void *code, size_t size);
    void *translation_context;
    uint64_t started_ns; // on the wall clock, for leaks
    bool clock_was_read; // by any guest; the checker then spaces its runs out
};

void host_start(struct host *host);
void host_finish(struct host *host);

const struct kvm_device *host_kvm(struct host *host, struct error *error);

// Machines that are made after the first call mark their edges in it.
struct coverage *host_coverage(struct host *host, struct error *error);

// `name` is "kvm", "interp" or "soft".
struct engine *host_create_engine(struct host *host, const char *name, bool must_count,
                                  struct error *error);
