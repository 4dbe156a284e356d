#include "vmm/probes/tracee.h"

#include "vmm/base/allocate.h"
#include "vmm/guests/linux/guest.h"
#include "vmm/machine/access.h"

#include <elf.h>
#include <sched.h>
#include <sys/syscall.h>

enum { ENTRY_INSTRUCTIONS = 32, MOST_AUXILIARY_ENTRIES = 64 };

static uint64_t read_word(struct machine *machine, uint64_t address) {
    uint64_t word = 0;
    guest_read(machine, address, &word, sizeof word, 0);
    return word;
}

// Linux's entry for system calls soon loads RSP from its per-CPU area. GS is now the process's.
static uint64_t find_stack_slot(struct machine *machine) {
    const struct system_cpu *system = &machine_pc(machine)->system;
    struct decoded decoded;
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    uint64_t address = system->lstar;
    for (int i = 0; i < ENTRY_INSTRUCTIONS &&
                    decode(&decoded, address, bytes, guest_fetch(machine, address, bytes));
         i++) {
        const ZydisDecodedOperand *to = &decoded.operands[0], *from = &decoded.operands[1];
        address = decoded_end(&decoded);
        if (decoded.info.mnemonic == ZYDIS_MNEMONIC_MOV &&
            to->type == ZYDIS_OPERAND_TYPE_REGISTER && to->reg.value == ZYDIS_REGISTER_RSP &&
            from->type == ZYDIS_OPERAND_TYPE_MEMORY && from->mem.segment == ZYDIS_REGISTER_GS)
            return system->kernel_gs_base + from->mem.disp.value +
                   (from->mem.base == ZYDIS_REGISTER_RIP ? address : 0);
        if (decoded.info.mnemonic == ZYDIS_MNEMONIC_JMP) // over what page-table isolation needs
            address += to->imm.value.s;
    }
    return 0;
}

// Linux starts a program with every register zero but for the stack pointer.
static bool is_start_of_program(const struct cpu *registers) {
    uint64_t bits = registers->fs_base;
    for (unsigned i = 0; i < GPR_COUNT; i++)
        bits |= i == RSP ? 0 : registers->gpr[i];
    return bits == 0;
}

// Above a new program's stack pointer lie its arguments, its environment and the auxiliary vector.
static uint64_t find_random_bytes(struct machine *machine, uint64_t at) {
    at += 8 * (read_word(machine, at) + 2);
    while (read_word(machine, at))
        at += 8;
    for (int i = 0; i < MOST_AUXILIARY_ENTRIES; i++, at += 16)
        if (read_word(machine, at + 8) == AT_RANDOM)
            return read_word(machine, at + 16);
    return 0;
}

static bool is_mapped(const struct tracee *tracee, const struct machine *machine) {
    return tracee->facts.programs &&
           page_floor(machine_pc(machine)->system.cr3) == tracee->facts.cr3;
}

struct tracee_thread *tracee_find(const struct tracee *tracee, uint64_t number) {
    for (size_t i = 0; i < tracee->threads.count; i++)
        if (tracee->threads.items[i].number == number)
            return &tracee->threads.items[i];
    return NULL;
}

static struct tracee_thread *present_thread(const struct tracee *tracee, struct machine *machine) {
    uint64_t stack = read_word(machine, tracee->facts.stack_slot);
    for (size_t i = 0; i < tracee->threads.count; i++)
        if (tracee->threads.items[i].kernel_stack == stack)
            return &tracee->threads.items[i];
    return NULL;
}

static uint64_t add_thread(struct tracee *tracee, struct machine *machine) {
    APPEND(tracee->threads,
           (struct tracee_thread){.number = ++tracee->facts.threads_seen,
                                  .kernel_stack = read_word(machine, tracee->facts.stack_slot)});
    return tracee->facts.threads_seen;
}

static void remove_thread(struct tracee *tracee, struct tracee_thread *thread) {
    const struct tracee_thread *last = &tracee->threads.items[--tracee->threads.count];
    memmove(thread, thread + 1, (last - thread) * sizeof *thread);
}

static void begin_program(struct tracee *tracee, struct machine *machine, uint64_t stack) {
    tracee->facts = (struct tracee_facts){.programs = tracee->facts.programs + 1,
                                          .cr3 = page_floor(machine_pc(machine)->system.cr3),
                                          .stack_slot = find_stack_slot(machine),
                                          .mark_address = find_random_bytes(machine, stack)};
    tracee->facts.mark = read_word(machine, tracee->facts.mark_address);
    tracee->threads.count = 0;
    tracee->facts.running = tracee->facts.latest = add_thread(tracee, machine);
}

// A process may be killed unseen, and its page tables and stacks then go to others.
static void forget_the_dead(struct tracee *tracee, struct machine *machine,
                            const struct cpu *registers) {
    struct tracee_facts *facts = &tracee->facts;
    bool is_gone = is_mapped(tracee, machine)
                       ? read_word(machine, facts->mark_address) != facts->mark
                       : !is_start_of_program(registers) && present_thread(tracee, machine);
    if (is_gone)
        facts->cr3 = facts->threads_awaited = tracee->threads.count = 0;
}

// The command is the first program to start after the boot. A child of vfork() has the page tables
// of its parent, so a new thread is accepted only when one has been asked for.
bool tracee_enter(struct tracee *tracee, struct machine *machine, const struct cpu *registers) {
    struct tracee_facts *facts = &tracee->facts;
    forget_the_dead(tracee, machine, registers);
    if (!is_mapped(tracee, machine)) {
        if (!machine_pc(machine)->is_booted || !is_start_of_program(registers) ||
            (facts->programs && !present_thread(tracee, machine)))
            return false;
        begin_program(tracee, machine, registers->gpr[RSP]);
        return true;
    }
    const struct tracee_thread *thread = present_thread(tracee, machine);
    if (thread) {
        facts->running = facts->latest = thread->number;
    } else if (facts->threads_awaited) {
        facts->threads_awaited--;
        facts->running = facts->latest = add_thread(tracee, machine);
    }
    return false;
}

static uint64_t clone_flags(struct machine *machine, const struct cpu *registers) {
    uint64_t call = registers->gpr[RAX], first = registers->gpr[RDI];
    return call == SYS_clone ? first : call == SYS_clone3 ? read_word(machine, first) : 0;
}

void tracee_leave(struct tracee *tracee, struct machine *machine, const struct cpu *registers,
                  bool is_syscall) {
    struct tracee_thread *thread = tracee_find(tracee, tracee->facts.running);
    if (!thread)
        return;
    tracee->facts.running = 0;
    tracee->facts.mark = read_word(machine, tracee->facts.mark_address);
    memcpy(&thread->cpu, registers, offsetof(struct cpu, extensions));
    if (is_syscall && clone_flags(machine, registers) & CLONE_THREAD)
        tracee->facts.threads_awaited++;
    if (is_syscall && registers->gpr[RAX] == SYS_exit)
        remove_thread(tracee, thread);
}

uint64_t tracee_user(const struct tracee *tracee, struct machine *machine) {
    if (tracee->facts.running || !is_mapped(tracee, machine))
        return tracee->facts.running;
    const struct tracee_thread *thread = present_thread(tracee, machine);
    return thread ? thread->number : tracee->facts.latest;
}
