#include "vmm/calls/parts.h"

#include <sys/syscall.h>

enum { REAL_IDS = 32768 };

const uint8_t call_registers[SYSCALL_ARGUMENTS] = {RDI, RSI, RDX, R10, R8, R9};

static const char *const names[SYSCALL_NUMBERS] = {
#include "syscall_names.inc"
};

const char *syscall_name(uint64_t number) {
    return number < SYSCALL_NUMBERS ? names[number] : NULL;
}

// A variation of all reads changes the real ids, which the guests see to. One of some reads cannot,
// so it adds this number to the id, and takes it off again where the id is used.
static uint64_t false_id_offset(const struct machine *machine) {
    return REAL_IDS + sources_stream(machine, SOURCE_PID) % REAL_IDS;
}

static void vary_process_id(struct machine *machine, const struct caller *caller, struct cpu *cpu,
                            const struct passage *passage) {
    (void)caller;
    if (sources_read(machine, SOURCE_PID, names[passage->number]).is_varied &&
        !sources_is_varied(machine, SOURCE_PID))
        cpu->gpr[RAX] += false_id_offset(machine);
}

static void translate_process_id(struct machine *machine, struct cpu *cpu,
                                 struct passage *passage) {
    static const bool takes_id[SYSCALL_NUMBERS] = {
        [SYS_kill] = true,
        [SYS_tgkill] = true,
        [SYS_rt_sigqueueinfo] = true,
        [SYS_getpgid] = true,
        [SYS_getsid] = true,
        [SYS_prlimit64] = true,
        [SYS_sched_getaffinity] = true,
        [SYS_pidfd_open] = true,
    };
    if (passage->number >= SYSCALL_NUMBERS || !takes_id[passage->number] ||
        !machine->state.sources.variations[SOURCE_PID].end_read ||
        sources_is_varied(machine, SOURCE_PID))
        return;
    const uint64_t id = (uint32_t)cpu->gpr[RDI] - false_id_offset(machine);
    if (id < REAL_IDS)
        calls_change(cpu, passage, 0, id);
}

static call_varier *const variers[SYSCALL_NUMBERS] = {
    [SYS_getrandom] = vary_random_bytes,
    [SYS_getdents64] = vary_listing,
    [SYS_getpid] = vary_process_id,
    [SYS_getppid] = vary_process_id,
    [SYS_clock_gettime] = vary_clock,
    [SYS_gettimeofday] = vary_clock,
    [SYS_time] = vary_clock,
    [SYS_times] = vary_clock,
    [SYS_getrusage] = vary_clock,
    [SYS_stat] = vary_file_times,
    [SYS_lstat] = vary_file_times,
    [SYS_fstat] = vary_file_times,
    [SYS_newfstatat] = vary_file_times,
    [SYS_statx] = vary_file_times,
};

static call_varier *varier_of(const struct passage *passage) {
    if (passage->random_file)
        return vary_random_bytes;
    return passage->number < SYSCALL_NUMBERS ? variers[passage->number] : NULL;
}

enum call_verdict calls_begin(struct machine *machine, const struct caller *caller, struct cpu *cpu,
                              struct passage *passage) {
    const uint64_t number = (uint32_t)cpu->gpr[RAX];
    *passage = (struct passage){.number = number};
    const enum call_verdict verdict = call_faults_apply(machine, caller, cpu, passage);
    if (verdict == CALL_ANSWERED || !machine_has(machine, PART_SOURCES))
        return verdict;
    if (number == SYS_read || number == SYS_pread64 || number == SYS_readv)
        passage->random_file = caller->random_file(machine, (int)cpu->gpr[RDI], &passage->position);
    translate_process_id(machine, cpu, passage);
    translate_deadline(machine, cpu, passage);
    return varier_of(passage) || passage->patch.size || passage->value ? CALL_FOLLOWED : verdict;
}

void calls_end(struct machine *machine, const struct caller *caller, struct cpu *cpu,
               const struct passage *passage) {
    if (passage->value)
        cpu->gpr[call_registers[passage->argument % SYSCALL_ARGUMENTS]] = passage->value;
    calls_unpatch(machine, passage);
    if (machine_has(machine, PART_SOURCES) && varier_of(passage) && (int64_t)cpu->gpr[RAX] >= 0)
        varier_of(passage)(machine, caller, cpu, passage);
}

void calls_change(struct cpu *cpu, struct passage *passage, unsigned argument, uint64_t value) {
    passage->argument = argument;
    passage->value = cpu->gpr[call_registers[argument]];
    cpu->gpr[call_registers[argument]] = value;
}

void calls_patch(struct machine *machine, struct passage *passage, uint64_t address,
                 const void *bytes, size_t size) {
    struct patch patch = {address, size, {0}};
    if (guest_read(machine, address, patch.bytes, size, 0) &&
        guest_write(machine, address, bytes, size, 0))
        passage->patch = patch;
}

void calls_unpatch(struct machine *machine, const struct passage *passage) {
    const struct patch *patch = &passage->patch;
    if (patch->size)
        guest_write(machine, patch->address, patch->bytes, min64(patch->size, sizeof patch->bytes),
                    0);
}

bool calls_is_start_of_program(const struct cpu *cpu) {
    uint64_t bits = cpu->fs_base;
    for (unsigned i = 0; i < GPR_COUNT; i++)
        bits |= i == RSP ? 0 : cpu->gpr[i];
    return bits == 0;
}
