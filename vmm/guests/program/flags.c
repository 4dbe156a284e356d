#include "vmm/guests/program/flags.h"

#include "vmm/guests/program/traps.h"

#include <sys/syscall.h>

enum { LOOK_AHEAD = 48 };

// A shift by zero, or a repeat with no count, writes no flag.
static unsigned surely_written(const struct decoded *decoded) {
    const ZydisAccessedFlags *flags = decoded->info.cpu_flags;
    ZydisInstructionCategory category = decoded->info.meta.category;
    if (category == ZYDIS_CATEGORY_SHIFT || category == ZYDIS_CATEGORY_ROTATE ||
        category == ZYDIS_CATEGORY_STRINGOP)
        return 0;
    return flags->modified | flags->set_0 | flags->set_1 | flags->undefined;
}

static unsigned live_flags(struct machine *machine, uint64_t address) {
    unsigned open = FLAGS_STATUS, live = 0;
    for (unsigned i = 0; open && i < LOOK_AHEAD; i++) {
        uint8_t bytes[MAX_INSTRUCTION_BYTES];
        struct decoded decoded;
        if (!decode_briefly(&decoded, address, bytes, guest_fetch(machine, address, bytes)) &&
            !trap_decode(machine, address, &decoded))
            return live;
        ZydisInstructionCategory category = decoded.info.meta.category;
        bool jumps = decoded.info.mnemonic == ZYDIS_MNEMONIC_JMP;
        if (category == ZYDIS_CATEGORY_CALL || (decoded_ends_flow(&decoded) && !jumps))
            return live;
        if (category != ZYDIS_CATEGORY_SYSCALL) { // Linux keeps the flags
            live |= open & decoded.info.cpu_flags->tested;
            open &= ~surely_written(&decoded);
        }
        address = jumps ? decoded_branch_target(&decoded) : decoded_end(&decoded);
        if (!address || category == ZYDIS_CATEGORY_COND_BR)
            break;
    }
    return live | open;
}

static bool is_last(struct machine *machine, const struct engine_exit *exit,
                    const struct cpu *cpu) {
    struct decoded decoded;
    if (exit->kind == EXIT_SYSCALL)
        return cpu->gpr[RAX] == SYS_exit || cpu->gpr[RAX] == SYS_exit_group;
    return exit->kind == EXIT_EXCEPTION &&
           !(trap_decode(machine, cpu->rip, &decoded) && instruction_leaks(&decoded));
}

void flags_clear_dead(struct machine *machine, const struct engine_exit *exit) {
    struct cpu *cpu = machine_cpu(machine);
    if (cpu->rflags & FLAGS_STATUS)
        cpu->rflags &= ~(uint64_t)FLAGS_STATUS |
                       (is_last(machine, exit, cpu) ? 0 : live_flags(machine, cpu->rip));
    if (exit->kind == EXIT_SYSCALL)
        cpu->gpr[R11] = cpu->rflags;
}
