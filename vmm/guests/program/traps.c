#include "vmm/guests/program/traps.h"

#include "vmm/base/allocate.h"
#include "vmm/calls/calls.h"
#include "vmm/cpu/xsave.h"
#include "vmm/engines/interp/instruction.h"
#include "vmm/guests/program/process.h"
#include "vmm/guests/program/syscalls.h"
#include "vmm/leaks/leaks.h"
#include "vmm/leaks/simulated_cpu.h"

#include <inttypes.h>

static const struct {
    uint8_t opcode, trap;
} replacements[] = {{0x0f, 0x06}, {0xd9, 0x07}, {0xdd, 0x0e}};

static bool is_memory_form(uint8_t modrm, unsigned digits) {
    return modrm < 0xc0 && digits >> (modrm >> 3 & 7) & 1;
}

bool trap_pattern_matches(const uint8_t *bytes) {
    if (bytes[0] == 0xd9 || bytes[0] == 0xdd) // FNSTENV, FNSAVE
        return is_memory_form(bytes[1], 1 << 6);
    if (bytes[0] != 0x0f)
        return false;
    switch (bytes[1]) {
    case 0x03: // LSL
    case 0x31: // RDTSC
    case 0xa2: // CPUID
        return true;
    case 0x01: // XGETBV, RDTSCP
        return bytes[2] == 0xd0 || bytes[2] == 0xf9;
    case 0xae: // FXSAVE, XSAVE, XSAVEOPT
        return is_memory_form(bytes[2], 1 << 0 | 1 << 4 | 1 << 6);
    case 0xc7: // RDRAND, RDSEED, RDPID, XSAVEC
        return bytes[2] >= 0xf0 || is_memory_form(bytes[2], 1 << 4);
    default:
        return false;
    }
}

static void set_destination(struct cpu *cpu, const struct decoded *decoded, uint64_t value) {
    uint64_t *gpr = &cpu->gpr[gpr_index(decoded->operands[0].reg.value)];
    unsigned bits = decoded->operands[0].size;
    *gpr = bits == 16   ? (*gpr & ~UINT64_C(0xffff)) | (uint16_t)value
           : bits == 32 ? (uint32_t)value
                        : value;
}

static void read_time_stamp(struct machine *machine, struct cpu *cpu,
                            const struct decoded *decoded) {
    uint64_t count = calls_vary_tsc(machine, source_tsc(machine));
    cpu->gpr[RAX] = (uint32_t)count;
    cpu->gpr[RDX] = count >> 32;
    if (decoded->info.mnemonic == ZYDIS_MNEMONIC_RDTSCP)
        cpu->gpr[RCX] = (uint32_t)source_processor(machine);
}

static void identify(struct machine *machine, struct cpu *cpu, const struct decoded *decoded) {
    (void)decoded;
    cpu_set_cpuid(cpu->gpr, source_cpuid(machine, cpu->gpr[RAX], cpu->gpr[RCX]));
}

static void read_random(struct machine *machine, struct cpu *cpu, const struct decoded *decoded) {
    set_destination(cpu, decoded, calls_vary_rdrand(machine, source_rdrand(machine)));
    cpu->rflags = (cpu->rflags & ~FLAGS_STATUS) | FLAG_CF;
}

// RDPID; and LSL, since Linux keeps the processor's number as the limit of one segment.
static void read_processor_number(struct machine *machine, struct cpu *cpu,
                                  const struct decoded *decoded) {
    set_destination(cpu, decoded, source_processor(machine));
    if (decoded->info.mnemonic == ZYDIS_MNEMONIC_LSL)
        cpu->rflags |= FLAG_ZF;
}

// The hardware would store the x87 pointers, which some CPUs lose at any host interrupt.
static void save_fpu(struct machine *machine, struct cpu *cpu, const struct decoded *decoded) {
    ZydisMnemonic mnemonic = decoded->info.mnemonic;
    bool is_fxsave = mnemonic != ZYDIS_MNEMONIC_FNSTENV && mnemonic != ZYDIS_MNEMONIC_FNSAVE;
    size_t size = is_fxsave                           ? FXSAVE_BYTES
                  : mnemonic == ZYDIS_MNEMONIC_FNSAVE ? FNSAVE_BYTES
                                                      : FNSTENV_BYTES;
    uint64_t address = decoded_operand_address(decoded, &decoded->operands[0], cpu);
    uint8_t image[FXSAVE_BYTES];
    machine_synchronise(machine);
    (is_fxsave ? fpu_to_fxsave : fpu_to_fnsave)(&cpu->fpu, image);
    simulated_cpu_mark_saved_fpu(machine, image, is_fxsave);
    if ((is_fxsave && address % 16) || !guest_write(machine, address, image, size, RIGHT_WRITE)) {
        machine_crash(machine, SIGSEGV, address, "cannot save the FPU at 0x%" PRIx64, address);
    } else if (mnemonic == ZYDIS_MNEMONIC_FNSAVE) {
        fpu_initialise(&cpu->fpu);
    } else if (!is_fxsave) {
        cpu->fpu.control |= 0x3f;   // masks every exception,
        cpu->fpu.status &= ~0x8080; // so none is pending
    }
}

static void save_components(struct machine *machine, struct cpu *cpu, uint64_t address) {
    const uint64_t components = cpu->gpr[RAX] & XSAVE_ALL, size = xsave_size(components);
    uint8_t area[XSAVE_BYTES] = {0};
    machine_synchronise(machine);
    guest_read(machine, address, area, size, RIGHT_WRITE);
    xsave_store(cpu, components, area);
    if (address % XSAVE_ALIGNMENT || !guest_write(machine, address, area, size, RIGHT_WRITE))
        machine_crash(machine, SIGSEGV, address, "cannot save the FPU at 0x%" PRIx64, address);
}

static void refuse(struct machine *machine, struct cpu *cpu, const struct decoded *decoded) {
    (void)cpu;
    machine_crash(machine, SIGILL, NO_ADDRESS, "illegal instruction: the CPU model has no %s",
                  ZydisMnemonicGetString(decoded->info.mnemonic));
}

// A program has all components turned on. Neither model has the later forms of XSAVE.
static void use_extended_state(struct machine *machine, struct cpu *cpu,
                               const struct decoded *decoded) {
    if (!model_has(decoded, machine_has(machine, PART_V3))) {
        refuse(machine, cpu, decoded);
    } else if (decoded->info.mnemonic != ZYDIS_MNEMONIC_XGETBV) {
        save_components(machine, cpu, decoded_operand_address(decoded, &decoded->operands[0], cpu));
    } else if ((uint32_t)cpu->gpr[RCX]) {
        machine_crash(machine, SIGSEGV, NO_ADDRESS, "xgetbv: the CPU model has only register 0");
    } else {
        cpu->gpr[RAX] = XSAVE_ALL;
        cpu->gpr[RDX] = 0;
    }
}

static void save_short_fpu(struct machine *machine, struct cpu *cpu,
                           const struct decoded *decoded) {
    if (!program_needs_kernel(machine, "it saves the x87's state in the 16-bit layout"))
        refuse(machine, cpu, decoded);
}

typedef void emulator(struct machine *machine, struct cpu *cpu, const struct decoded *decoded);

static emulator *const emulators[LEAKING_KINDS] = {
    [LEAKING_TIME_STAMP] = read_time_stamp,
    [LEAKING_CPUID] = identify,
    [LEAKING_RANDOMNESS] = read_random,
    [LEAKING_PROCESSOR_NUMBER] = read_processor_number,
    [LEAKING_FPU_STATE] = save_fpu,
    [LEAKING_SHORT_FPU_STATE] = save_short_fpu,
    [LEAKING_EXTENDED_STATE] = use_extended_state,
};

void trap_emulate(struct machine *machine, const struct decoded *decoded) {
    struct cpu *cpu = &current_thread(machine_process(machine))->cpu;
    emulators[leaking_kind_of(decoded)](machine, cpu, decoded);
    if (!machine->state.result.ended)
        cpu->rip = decoded_end(decoded);
}

uint64_t trap_opcode_address(const struct decoded *decoded) {
    return decoded->address + decoded->info.raw.prefix_count;
}

void trap_plant(struct machine *machine, uint64_t address) {
    uint8_t opcode = 0;
    guest_read(machine, address, &opcode, 1, 0);
    for (size_t i = 0; i < COUNT_OF(replacements); i++)
        if (opcode == replacements[i].opcode)
            guest_write(machine, address, &replacements[i].trap, 1, 0);
}

static bool is_prefix(uint8_t byte) {
    return (byte & 0xf0) == 0x40 ||
           (byte && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", byte));
}

bool trap_decode(struct machine *machine, uint64_t address, struct decoded *decoded) {
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    size_t size = guest_fetch(machine, address, bytes), at = 0;
    while (at < size && is_prefix(bytes[at]))
        at++;
    for (size_t i = 0; at < size && i < COUNT_OF(replacements); i++)
        if (bytes[at] == replacements[i].trap) {
            bytes[at] = replacements[i].opcode;
            return decode(decoded, address, bytes, size) && instruction_leaks(decoded);
        }
    return decode(decoded, address, bytes, size);
}
