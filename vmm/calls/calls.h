// Every system call of the user's processes passes through this folder, whether Linux serves it or
// the VMM does. Before the call, a fault may make it fail or move fewer bytes. After it, a value
// that it took from a source (journal/sources.h) may be replaced.
#pragma once

#include "vmm/machine/access.h"

enum { SYSCALL_NUMBERS = 512, SYSCALL_ARGUMENTS = 6, NAME_BYTES = 16 };

// The registers that hold a call's arguments, in their order.
extern const uint8_t call_registers[SYSCALL_ARGUMENTS];

// Returns NULL if Linux has no call of this number.
const char *syscall_name(uint64_t number);

// Returns whether a call takes a path, and gives the index of that argument.
bool calls_name_file_by_path(uint64_t number, unsigned *argument);

enum random_file { NO_RANDOM_FILE, RANDOM_DEVICE, RANDOM_UUID_FILE };

// What this folder needs to know about the process that makes a call. Each kind of guest has one.
struct caller {
    void (*name)(struct machine *machine, char name[NAME_BYTES]);
    enum random_file (*random_file)(struct machine *machine, int descriptor, uint64_t *position);
    // Appends the absolute path of an open file, or with AT_FDCWD of the working directory.
    void (*path)(struct machine *machine, int descriptor, struct buffer *path);
};

// A call that is under way. It says what is to be done when the call returns.
struct passage {
    uint64_t number;
    uint64_t random_file; // An enum random_file.
    uint64_t position;    // Where a read of a RANDOM_UUID_FILE starts.
    // If `value` is not 0, the argument with this index was changed, and had that value.
    uint64_t argument, value;
    struct patch { // Memory that was changed for the duration of the call.
        uint64_t address, size, bytes[2];
    } patch;
};

enum call_verdict {
    CALL_IGNORED,  // The call goes ahead, and calls_end() need not see it.
    CALL_FOLLOWED, // It goes ahead, and calls_end() must see its return.
    CALL_ANSWERED, // It must not be made. Its result is in RAX already.
};

// `cpu` has the registers at the SYSCALL instruction, and after it.
enum call_verdict calls_begin(struct machine *machine, const struct caller *caller, struct cpu *cpu,
                              struct passage *passage);
void calls_end(struct machine *machine, const struct caller *caller, struct cpu *cpu,
               const struct passage *passage);

// Changes one argument, which is not 0, until the call returns.
void calls_change(struct cpu *cpu, struct passage *passage, unsigned argument, uint64_t value);

// Changes at most 16 bytes of memory until the call returns.
void calls_patch(struct machine *machine, struct passage *passage, uint64_t address,
                 const void *bytes, size_t size);

// Puts back what calls_patch() has changed.
void calls_unpatch(struct machine *machine, const struct passage *passage);

// Linux puts 16 random bytes, called AT_RANDOM, on the stack of each new program. This makes them a
// read of the source `random`.
void calls_start_program(struct machine *machine, const struct caller *caller, uint64_t stack);

// Returns the address of those bytes, given the first stack pointer of a program; or else 0.
uint64_t calls_find_random_bytes(struct machine *machine, uint64_t stack);

// Linux starts a program with every register zero but for the stack pointer.
bool calls_is_start_of_program(const struct cpu *cpu);

// These return what RDRAND and RDTSC give a process, which without a variation is `value`.
uint64_t calls_vary_rdrand(struct machine *machine, uint64_t value);
uint64_t calls_vary_tsc(struct machine *machine, uint64_t value);
