// The source `random`. Linux would draw these bytes from the generator that also places programs in
// memory, and takes a new seed only when init gets to run. So the VMM writes its own over them.
#include "vmm/calls/parts.h"
#include "vmm/leaks/leaks.h"

#include <elf.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { AT_RANDOM_BYTES = 16, MOST_AUXILIARY_ENTRIES = 64 };

// Counts a read, and gives the stream for its bytes. That follows from the program's name and from
// how many reads programs of that name have made, so other programs do not disturb it. Returns
// whether to replace the bytes. A program guest has had its own from the VMM, and keeps them unless
// the read is varied.
static bool open_stream(struct machine *machine, const struct caller *caller, const char *call,
                        uint64_t *stream) {
    const struct reading reading = sources_read(machine, SOURCE_RANDOM, call);
    char name[NAME_BYTES];
    caller->name(machine, name);
    name[NAME_BYTES - 1] = 0;
    const uint64_t count =
        machine->state.sources.random_counts[random_stream(0, name) % RANDOM_COUNTERS]++;
    const uint64_t seed = reading.is_varied ? sources_stream(machine, SOURCE_RANDOM)
                                            : machine->state.random.getrandom;
    *stream = random_stream(seed + count, name);
    return reading.is_varied || machine_runs_kernel(machine);
}

static bool let_leak_in(struct machine *machine, uint64_t *stream) {
    if (leak_is_open(machine, LEAK_GETRANDOM))
        *stream = leak_let_in(machine, LEAK_GETRANDOM, host_entropy());
    return leak_is_open(machine, LEAK_GETRANDOM);
}

static void fill(struct machine *machine, uint64_t *stream, uint64_t address, uint64_t size) {
    uint8_t bytes[PAGE_BYTES];
    for (uint64_t done = 0, part; done < size; done += part) {
        part = min64(size - done, sizeof bytes);
        random_fill(stream, bytes, part);
        if (!guest_write(machine, address + done, bytes, part, RIGHT_WRITE))
            return;
    }
}

// Two digits of a UUID give its version and its variant. A shell reads it a byte at a time.
static void fill_uuid(struct machine *machine, uint64_t *stream, const struct cpu *cpu,
                      uint64_t position) {
    static const char form[] = "xxxxxxxx-xxxx-4xxx-axxx-xxxxxxxxxxxx";
    for (uint64_t i = 0; i < cpu->gpr[RAX] && position + i < sizeof form - 1; i++) {
        const char *wanted = &form[position + i];
        guest_write(machine, cpu->gpr[RSI] + i,
                    *wanted == 'x' ? &"0123456789abcdef"[random_below(stream, 16)] : wanted, 1,
                    RIGHT_WRITE);
    }
}

static void fill_vector(struct machine *machine, uint64_t *stream, const struct cpu *cpu) {
    struct iovec piece;
    for (uint64_t i = 0, left = cpu->gpr[RAX];
         left && i < cpu->gpr[RDX] &&
         guest_read(machine, cpu->gpr[RSI] + i * sizeof piece, &piece, sizeof piece, 0);
         i++, left -= min64(left, piece.iov_len))
        fill(machine, stream, (uintptr_t)piece.iov_base, min64(left, piece.iov_len));
}

void vary_random_bytes(struct machine *machine, const struct caller *caller, struct cpu *cpu,
                       const struct passage *passage) {
    const uint64_t size = cpu->gpr[RAX];
    uint64_t stream;
    if (!size || !open_stream(machine, caller, syscall_name(passage->number), &stream))
        return;
    let_leak_in(machine, &stream);
    if (passage->random_file == RANDOM_UUID_FILE && passage->number == SYS_read)
        fill_uuid(machine, &stream, cpu, passage->position);
    else if (passage->random_file == RANDOM_UUID_FILE)
        return;
    else if (passage->number == SYS_readv)
        fill_vector(machine, &stream, cpu);
    else
        fill(machine, &stream, cpu->gpr[passage->number == SYS_getrandom ? RDI : RSI], size);
}

// Above a new program's stack pointer lie its arguments, its environment and the auxiliary vector.
uint64_t calls_find_random_bytes(struct machine *machine, uint64_t stack) {
    uint64_t at = stack + 8 * (guest_word(machine, stack) + 2);
    while (guest_word(machine, at))
        at += 8;
    for (int i = 0; i < MOST_AUXILIARY_ENTRIES; i++, at += 16)
        if (guest_word(machine, at + 8) == AT_RANDOM)
            return guest_word(machine, at + 16);
    return 0;
}

void calls_start_program(struct machine *machine, const struct caller *caller, uint64_t stack) {
    uint64_t stream;
    const bool is_replaced = open_stream(machine, caller, "AT_RANDOM", &stream);
    const bool may_leak = !machine->state.sources.variations[SOURCE_RANDOM].is_steady;
    if ((may_leak && let_leak_in(machine, &stream)) || is_replaced)
        fill(machine, &stream, calls_find_random_bytes(machine, stack), AT_RANDOM_BYTES);
}

uint64_t calls_vary_rdrand(struct machine *machine, uint64_t value) {
    const struct reading reading = sources_read(machine, SOURCE_RANDOM, "rdrand");
    return reading.is_varied ? reading.stream : value;
}
