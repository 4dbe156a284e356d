// What a CPU that runs a kernel is plugged into. Every call comes in the middle of an instruction,
// with the machine's clock exactly at that instruction, and ends the engine's run after it: so the
// board may move its deadlines freely.
#pragma once

#include "vmm/cpu/model.h"
#include "vmm/cpu/registers.h"
#include "vmm/cpu/system.h"

// Physical addresses in this gap, and beyond the end of RAM, belong to devices.
#define DEVICE_GAP_START (UINT64_C(3) << 30)
#define DEVICE_GAP_END (UINT64_C(4) << 30)

enum space { SPACE_PORT, SPACE_MEMORY };

struct machine;

struct board {
    // The first physical address above RAM.
    uint64_t (*ram_end)(const struct machine *machine);

    // `size` is 1, 2, 4 or 8.
    uint64_t (*read)(struct machine *machine, enum space space, uint64_t address, unsigned size);
    void (*write)(struct machine *machine, enum space space, uint64_t address, unsigned size,
                  uint64_t value);

    // MSRs that are not in struct system_cpu. False raises #GP.
    bool (*read_msr)(struct machine *machine, uint32_t number, uint64_t *value);
    bool (*write_msr)(struct machine *machine, uint32_t number, uint64_t value);

    struct cpuid_answer (*cpuid)(struct machine *machine, uint32_t leaf, uint32_t subleaf);
    uint64_t (*rdtsc)(struct machine *machine);
    uint64_t (*rdrand)(struct machine *machine);

    // The first is asked at the start of each run, and must change nothing. The second is called
    // when the CPU takes the interrupt, and gives its vector.
    bool (*has_interrupt)(const struct machine *machine);
    unsigned (*take_interrupt)(struct machine *machine);

    // A SYSCALL with DEJAVM_SYSCALL in RAX, which the guest's kernel never sees. `arguments` are
    // RDI, RSI, RDX and R10, and the result goes to RAX.
    int64_t (*hypercall)(struct machine *machine, const uint64_t arguments[4]);

    // A process is about to take #UD. This may be NULL, must change nothing, and ends no run.
    void (*saw_invalid_opcode)(struct machine *machine, uint64_t address);
};
