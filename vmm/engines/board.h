// A board is everything around the CPU of a guest that has a kernel: the buses, the devices and the
// interrupt controller. The engine calls the board when an instruction reaches outside the CPU and
// its RAM.
//
// Such a call comes in the middle of the instruction, with the machine's clock exactly at that
// instruction, and the engine's run ends once the instruction is complete. So the board is free to
// set new deadlines, and the run loop will see them in time.
#pragma once

#include "vmm/cpu/model.h"
#include "vmm/cpu/registers.h"
#include "vmm/cpu/system.h"

// Physical addresses in this gap, and beyond the end of RAM, belong to devices.
#define DEVICE_GAP_START (UINT64_C(3) << 30)
#define DEVICE_GAP_END (UINT64_C(4) << 30)

// A device is reached either by port I/O or by memory-mapped I/O.
enum space { SPACE_PORT, SPACE_MEMORY };

struct machine;

// What the board makes of a system call.
enum call_start {
    START_PLAINLY,  // The kernel is entered.
    START_CHANGED,  // So it is, but the board may have changed registers, memory and deadlines.
    START_ANSWERED, // The kernel is not entered, and the board has put the result in RAX.
};

struct board {
    // Returns the first physical address above RAM.
    uint64_t (*ram_end)(const struct machine *machine);

    // `size` is 1, 2, 4 or 8.
    uint64_t (*read)(struct machine *machine, enum space space, uint64_t address, unsigned size);
    void (*write)(struct machine *machine, enum space space, uint64_t address, unsigned size,
                  uint64_t value);

    // These handle the model-specific registers that are not in struct system_cpu. Returning false
    // raises a general-protection fault.
    bool (*read_msr)(struct machine *machine, uint32_t number, uint64_t *value);
    bool (*write_msr)(struct machine *machine, uint32_t number, uint64_t value);

    struct cpuid_answer (*cpuid)(struct machine *machine, uint32_t leaf, uint32_t subleaf);
    uint64_t (*rdtsc)(struct machine *machine);
    uint64_t (*rdrand)(struct machine *machine);

    // The first is called at the start of each run, and must change nothing. The second is called
    // when the CPU takes the interrupt, and returns its vector.
    bool (*has_interrupt)(const struct machine *machine);
    unsigned (*take_interrupt)(struct machine *machine);

    // Serves a hypercall, which is a call from the guest to the VMM. It is a SYSCALL with
    // DEJAVM_SYSCALL in RAX, and the guest's kernel never sees it. `arguments` are RDI, RSI, RDX
    // and R10, and the result goes to RAX.
    int64_t (*hypercall)(struct machine *machine, const uint64_t arguments[4]);

    // The first is called when a process executes SYSCALL, and the second whenever the kernel has
    // returned to a process. The state's general registers are up to date for both, with RIP after
    // the instruction. The second returns whether it has changed anything. If neither has, the
    // engine's run goes on.
    enum call_start (*begin_call)(struct machine *machine);
    bool (*enter_process)(struct machine *machine);

    // Called at the start of each run. It may demand() a page for the process that is running.
    void (*begin_run)(struct machine *machine);

    // Called when a process is about to get an invalid-opcode exception. It must change nothing,
    // and does not end the run. May be NULL.
    void (*saw_invalid_opcode)(struct machine *machine, uint64_t address);
};
