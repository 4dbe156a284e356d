#include "vmm/guests/program/sources.h"

#include "vmm/base/allocate.h"
#include "vmm/guests/program/file_system.h"
#include "vmm/guests/program/loader.h"
#include "vmm/guests/program/process.h"

#include <fcntl.h>
#include <stdlib.h>

static void caller_name(struct machine *machine, char name[NAME_BYTES]) {
    memcpy(name, machine_process(machine)->threads[0].name, NAME_BYTES);
}

static const struct descriptor *find_descriptor(const struct process *process, int number) {
    return (uint32_t)number < process->descriptor_count && process->descriptors[number].opening
               ? &process->descriptors[number]
               : NULL;
}

static enum random_file caller_random_file(struct machine *machine, int number,
                                           uint64_t *position) {
    *position = 0;
    const struct descriptor *file = find_descriptor(machine_process(machine), number);
    return file && (file->node == NODE_RANDOM || file->node == NODE_URANDOM) ? RANDOM_DEVICE
                                                                             : NO_RANDOM_FILE;
}

static void caller_path(struct machine *machine, int number, struct buffer *path) {
    const struct process *process = machine_process(machine);
    const struct descriptor *file = find_descriptor(process, number);
    if (number == AT_FDCWD && process->directory == FIRST_DIRECTORY)
        buffer_append(path, "/project", strlen("/project"));
    else if (number == AT_FDCWD || file)
        file_path(machine->image, file ? file->node : process->directory, path);
}

const struct caller program_caller = {caller_name, caller_random_file, caller_path};

// The strings on the stack stay where they are, and the vectors that point to them move down.
static void move_stack(struct machine *machine, struct cpu *cpu, uint64_t by) {
    const uint64_t size = calls_find_random_bytes(machine, cpu->gpr[RSP]) - cpu->gpr[RSP];
    if (size > MAIN_STACK_BYTES)
        return;
    uint8_t *bytes = allocate(size + by);
    if (guest_read(machine, cpu->gpr[RSP], bytes, size, 0) &&
        guest_write(machine, cpu->gpr[RSP] - by, bytes, size + by, 0))
        cpu->gpr[RSP] -= by;
    free(bytes);
}

// The executable itself stays at its address.
static void move_memory(struct machine *machine, uint64_t stream) {
    enum { STACK_ALIGNMENT = 16, STACK_PLACES = 1 << 14, HEAP_PLACES = 1 << 16 };
    struct process *process = machine_process(machine);
    move_stack(machine, machine_cpu(machine),
               random_below(&stream, STACK_PLACES) * STACK_ALIGNMENT);
    process->mappings_gap = random_below(&stream, MAX_MAPPINGS_GAP / PAGE_BYTES) * PAGE_BYTES;
    const uint64_t heap = process->break_end + random_below(&stream, HEAP_PLACES) * PAGE_BYTES;
    if (heap < USER_ADDRESS_END)
        process->break_start = process->break_end = heap;
}

void program_start(struct machine *machine) {
    if (machine->state.sources.reads[SOURCE_ASLR] || !machine_has(machine, PART_SOURCES))
        return;
    const struct reading addresses = sources_read(machine, SOURCE_ASLR, "execve");
    if (addresses.is_varied)
        move_memory(machine, addresses.stream);
    if (sources_is_varied(machine, SOURCE_PID))
        machine_process(machine)->id_offset =
            1 + sources_stream(machine, SOURCE_PID) % (MAX_ID_OFFSET - 1);
    calls_start_program(machine, &program_caller, machine_cpu(machine)->gpr[RSP]);
}
