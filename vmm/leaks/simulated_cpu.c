#include "vmm/leaks/simulated_cpu.h"

#include "vmm/leaks/leaks.h"
#include "vmm/machine/access.h"

enum { LONG_REP_ELEMENTS = 256, MOST_REP_SPLITS = 4 };

// Returns an arbitrary number that is always the same for one question in one process, and differs
// between processes.
static uint64_t choice_of_host(const struct machine *machine, uint64_t question) {
    uint64_t asked[] = {machine->host->started_ns, question};
    return hash_bytes(asked, sizeof asked).low;
}

// The value belongs to the instruction that has just run, so its journal entry gets the position
// before that instruction.
static uint64_t let_in_late(struct machine *machine, enum leak leak, uint64_t value) {
    machine_count(machine, -1);
    value = leak_let_in(machine, leak, value);
    machine_count(machine, 1);
    if (machine->engine->fold)
        fold_in(machine->engine->fold, value);
    return value;
}

// RCPPS and RSQRTPS only estimate their result. The architecture allows a relative error of 1.5 *
// 2^-12, so a processor may choose the lowest 11 bits.
static void blur_estimate(struct machine *machine, struct cpu *cpu, const struct decoded *decoded,
                          size_t lanes) {
    const uint32_t exponent = 0x7f800000, free_bits = 0x7ff;
    uint8_t *xmm = cpu->fpu.xmm[ZydisRegisterGetId(decoded->operands[0].reg.value)];
    uint64_t choice = let_in_late(machine, LEAK_RCPPS, choice_of_host(machine, 0));
    machine_synchronise(machine);
    for (size_t at = 0; at < lanes * sizeof(float); at += sizeof(float)) {
        uint32_t value = load32(xmm + at);
        if (value & exponent && ~value & exponent)
            value ^= random_next(&(uint64_t){choice + value}) & free_bits;
        memcpy(xmm + at, &value, sizeof value);
    }
}

static void scramble_flags(struct machine *machine, struct cpu *cpu) {
    uint64_t choice = choice_of_host(machine, cpu->gpr[RAX]) & FLAGS_STATUS;
    cpu->rflags ^= let_in_late(machine, LEAK_FLAGS, choice) & FLAGS_STATUS;
}

// A VMM that uses a performance counter single-steps now and then, to reach a position that the
// counter would overshoot. PUSHF then shows the guest the trap flag.
static void show_trap_flag(struct machine *machine, const struct cpu *cpu) {
    uint16_t pushed = 0;
    guest_read(machine, cpu->gpr[RSP], &pushed, sizeof pushed, 0);
    pushed |= let_in_late(machine, LEAK_TRAP_FLAG, host_entropy() & FLAG_TF) & FLAG_TF;
    guest_write(machine, cpu->gpr[RSP], &pushed, sizeof pushed, 0);
}

// A performance counter counts a long REP instruction once more after each host interrupt.
static void count_again(struct machine *machine) {
    machine->state.clock.now_ns +=
        let_in_late(machine, LEAK_REP, host_entropy() % MOST_REP_SPLITS) % MOST_REP_SPLITS;
}

bool simulated_cpu_apply(struct machine *machine, struct cpu *cpu, const struct decoded *decoded,
                         uint64_t old_rcx) {
    ZydisMnemonic name = decoded->info.mnemonic;
    bool is_packed = name == ZYDIS_MNEMONIC_RCPPS || name == ZYDIS_MNEMONIC_RSQRTPS ||
                     name == ZYDIS_MNEMONIC_VRCPPS || name == ZYDIS_MNEMONIC_VRSQRTPS;
    bool is_scalar = name == ZYDIS_MNEMONIC_RCPSS || name == ZYDIS_MNEMONIC_RSQRTSS ||
                     name == ZYDIS_MNEMONIC_VRCPSS || name == ZYDIS_MNEMONIC_VRSQRTSS;
    if (leak_is_open(machine, LEAK_RCPPS) && (is_packed || is_scalar))
        blur_estimate(machine, cpu, decoded, is_packed ? 4 : 1);
    if (leak_is_open(machine, LEAK_FLAGS) &&
        (name == ZYDIS_MNEMONIC_DIV || name == ZYDIS_MNEMONIC_IDIV))
        scramble_flags(machine, cpu);
    if (leak_is_open(machine, LEAK_TRAP_FLAG) &&
        (name == ZYDIS_MNEMONIC_PUSHF || name == ZYDIS_MNEMONIC_PUSHFQ))
        show_trap_flag(machine, cpu);
    bool is_split = leak_is_open(machine, LEAK_REP) && machine->state.clock.counts_instructions &&
                    decoded->info.meta.category == ZYDIS_CATEGORY_STRINGOP &&
                    old_rcx - cpu->gpr[RCX] >= LONG_REP_ELEMENTS;
    if (is_split)
        count_again(machine);
    return is_split;
}

bool simulated_cpu_needs_steps(const struct machine *machine) {
    return machine->image->leaks &
           (1 << LEAK_RCPPS | 1 << LEAK_FLAGS | 1 << LEAK_TRAP_FLAG | 1 << LEAK_REP);
}

// The offsets are those of the Intel SDM, volume 1, table 10-2 and figure 8-9.
void simulated_cpu_mark_saved_fpu(struct machine *machine, uint8_t *image, bool is_fxsave) {
    enum { FXSAVE_POINTER = 8, FNSTENV_POINTER = 12, AFTER_ST0 = 42, RESERVED_BYTES = 6 };
    if (leak_is_open(machine, LEAK_FXSAVE) && is_fxsave) {
        uint64_t filler = leak_let_in(machine, LEAK_FXSAVE, choice_of_host(machine, 0));
        memcpy(image + AFTER_ST0, &filler, RESERVED_BYTES);
    }
    // The model keeps no pointer, so this instruction's address stands in for one that survived.
    if (leak_is_open(machine, LEAK_X87) && leak_let_in(machine, LEAK_X87, host_entropy() % 2))
        memcpy(image + (is_fxsave ? FXSAVE_POINTER : FNSTENV_POINTER), &machine_cpu(machine)->rip,
               sizeof(uint32_t));
}
