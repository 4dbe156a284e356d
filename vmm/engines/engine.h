// An engine executes guest instructions and keeps the working copy of guest memory. Nothing that
// it keeps for itself is visible to the guest, so a snapshot belongs to no engine.
#pragma once

#include "vmm/base/error.h"
#include "vmm/engines/board.h"
#include "vmm/engines/coverage.h"
#include "vmm/engines/watch.h"
#include "vmm/memory/regions.h"
#include "vmm/memory/tree.h"

#define NO_LIMIT UINT64_MAX

// The first two end only a program's runs: a kernel handles its own.
enum exit_kind {
    EXIT_SYSCALL,
    EXIT_EXCEPTION,
    EXIT_STEPPED,   // the limit was reached, the CPU halted, or the board was called
    EXIT_SHUTDOWN,  // a triple fault
    EXIT_ABANDONED, // the `interrupted` hook gave up
};

// After EXIT_SYSCALL and EXIT_EXCEPTION, RIP is at the instruction that caused it (a debug trap
// aside), and running again gives the same exit.
struct engine_exit {
    enum exit_kind kind;
    unsigned vector;
    unsigned access;  // of a page fault: one RIGHT_ bit
    uint64_t address; // of a page fault
    // After EXIT_ABANDONED: the state is as if the limit had been reached here. Otherwise the
    // machine is at no defined position.
    bool is_between_steps;
};

struct engine_hooks {
    void *context;
    // The rights to a page whose region grants `rights`. Fewer make its use a page fault.
    unsigned (*narrow_rights)(void *context, uint64_t page, unsigned rights);
    // A host signal arrived while the guest had these general registers. True abandons the run.
    bool (*interrupted)(void *context, const struct cpu *sample);
    // So many more instructions have run. Only an engine that counts calls this.
    void (*count)(void *context, uint64_t instructions);
    // The guest's code at `address` has become this host code. May be NULL.
    void (*translated)(void *context, uint64_t address, const void *code, size_t size);
};

struct engine {
    const struct engine_operations *operations;
    const struct regions *regions; // for a program; its memory is indexed by virtual address
    const struct board *board;     // for a kernel, and then `hooks.context` is the machine
    struct system_cpu *system;
    struct engine_hooks hooks;
    struct watch *watch;       // or NULL; only for an engine that counts
    struct coverage *coverage; // likewise
    // If set, an engine that counts mixes the registers into it after each instruction.
    uint64_t *fold;
    bool translates_all; // an engine that translates does so even for cold code and short runs
    bool has_untracked_writes; // set by whoever makes them
};

struct engine_operations {
    const char *name;
    bool counts_instructions;
    void (*destroy)(struct engine *engine);

    // Runs at most `limit` instructions; an engine that does not count takes only 1 or NO_LIMIT.
    // The engine may keep `cpu->fpu` and `cpu->extensions` to itself, and the pointer, until
    // release_cpu() or a run of another cpu.
    bool (*run)(struct engine *engine, struct cpu *cpu, uint64_t limit, struct engine_exit *exit,
                struct error *error);
    void (*release_cpu)(struct engine *engine);

    // A page of the working copy, valid until the next operation. An untracked write is for a page
    // that was clean: it stays out of commits, and the caller undoes it before a checkout.
    const uint8_t *(*read_page)(struct engine *engine, uint64_t page);
    uint8_t *(*write_page)(struct engine *engine, uint64_t page, bool tracked);

    // Zeroes pages [first, end).
    void (*discard)(struct engine *engine, uint64_t first, uint64_t end);

    // The rights to pages [first, end) may have changed.
    void (*remap)(struct engine *engine, uint64_t first, uint64_t end);

    // The working copy as a tree, without a new reference; and the reverse.
    store_id (*commit)(struct engine *engine);
    void (*checkout)(struct engine *engine, store_id root);

    // Only for kernels. Where a virtual address leads now, with no effect on the guest.
    bool (*translate)(struct engine *engine, uint64_t address, uint64_t *physical);

    // Only within a hypercall. Makes sure that the caller may use these bytes with `right`. If it
    // may not, this does not return: the guest takes the page fault and makes the hypercall again.
    void (*demand)(struct engine *engine, uint64_t address, size_t size, unsigned right);
};

// The rights that a page has now.
static inline unsigned engine_rights(const struct engine *engine, uint64_t page, uint64_t flags) {
    unsigned rights = region_rights(flags);
    return rights & RIGHT_EXECUTE && engine->hooks.narrow_rights
               ? engine->hooks.narrow_rights(engine->hooks.context, page, rights)
               : rights;
}

// A difference in `value` stays in the fold for good.
static inline void fold_in(uint64_t *fold, uint64_t value) {
    *fold = ((*fold << 23 | *fold >> 41) ^ value) * 0x9e3779b97f4a7c15;
}
