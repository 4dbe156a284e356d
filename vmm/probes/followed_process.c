#include "vmm/probes/followed_process.h"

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

static bool is_mapped(const struct followed_process *followed, const struct machine *machine) {
    return followed->facts.programs &&
           page_floor(machine_pc(machine)->system.cr3) == followed->facts.cr3;
}

struct followed_thread *followed_find_thread(const struct followed_process *followed,
                                             uint64_t number) {
    for (size_t i = 0; i < followed->threads.count; i++)
        if (followed->threads.items[i].number == number)
            return &followed->threads.items[i];
    return NULL;
}

static struct followed_thread *present_thread(const struct followed_process *followed,
                                              struct machine *machine) {
    uint64_t stack = read_word(machine, followed->facts.stack_slot);
    for (size_t i = 0; i < followed->threads.count; i++)
        if (followed->threads.items[i].kernel_stack == stack)
            return &followed->threads.items[i];
    return NULL;
}

static uint64_t add_thread(struct followed_process *followed, struct machine *machine) {
    APPEND(followed->threads, (struct followed_thread){
                                  .number = ++followed->facts.threads_seen,
                                  .kernel_stack = read_word(machine, followed->facts.stack_slot)});
    return followed->facts.threads_seen;
}

static void remove_thread(struct followed_process *followed, struct followed_thread *thread) {
    const struct followed_thread *last = &followed->threads.items[--followed->threads.count];
    memmove(thread, thread + 1, (last - thread) * sizeof *thread);
}

static void begin_program(struct followed_process *followed, struct machine *machine,
                          uint64_t stack) {
    followed->facts = (struct followed_facts){.programs = followed->facts.programs + 1,
                                              .cr3 = page_floor(machine_pc(machine)->system.cr3),
                                              .stack_slot = find_stack_slot(machine),
                                              .mark_address = find_random_bytes(machine, stack)};
    followed->facts.mark = read_word(machine, followed->facts.mark_address);
    followed->threads.count = 0;
    followed->facts.running = followed->facts.latest = add_thread(followed, machine);
}

// A process may be killed unseen, and its page tables and stacks then go to others.
static void forget_if_killed(struct followed_process *followed, struct machine *machine,
                             const struct cpu *registers) {
    struct followed_facts *facts = &followed->facts;
    bool is_gone = is_mapped(followed, machine)
                       ? read_word(machine, facts->mark_address) != facts->mark
                       : !is_start_of_program(registers) && present_thread(followed, machine);
    if (is_gone)
        facts->cr3 = facts->threads_awaited = followed->threads.count = 0;
}

// The command is the first program to start after the boot. A child of vfork() has the page tables
// of its parent, so a new thread is accepted only when one has been asked for.
bool followed_enter(struct followed_process *followed, struct machine *machine,
                    const struct cpu *registers) {
    struct followed_facts *facts = &followed->facts;
    forget_if_killed(followed, machine, registers);
    if (!is_mapped(followed, machine)) {
        if (!machine_pc(machine)->is_booted || !is_start_of_program(registers) ||
            (facts->programs && !present_thread(followed, machine)))
            return false;
        begin_program(followed, machine, registers->gpr[RSP]);
        return true;
    }
    const struct followed_thread *thread = present_thread(followed, machine);
    if (thread) {
        facts->running = facts->latest = thread->number;
    } else if (facts->threads_awaited) {
        facts->threads_awaited--;
        facts->running = facts->latest = add_thread(followed, machine);
    }
    return false;
}

static uint64_t clone_flags(struct machine *machine, const struct cpu *registers) {
    uint64_t call = registers->gpr[RAX], first = registers->gpr[RDI];
    return call == SYS_clone ? first : call == SYS_clone3 ? read_word(machine, first) : 0;
}

void followed_leave(struct followed_process *followed, struct machine *machine,
                    const struct cpu *registers, bool is_syscall) {
    struct followed_thread *thread = followed_find_thread(followed, followed->facts.running);
    if (!thread)
        return;
    followed->facts.running = 0;
    followed->facts.mark = read_word(machine, followed->facts.mark_address);
    memcpy(&thread->cpu, registers, offsetof(struct cpu, extensions));
    if (is_syscall && clone_flags(machine, registers) & CLONE_THREAD)
        followed->facts.threads_awaited++;
    if (is_syscall && registers->gpr[RAX] == SYS_exit)
        remove_thread(followed, thread);
}

uint64_t followed_responsible_thread(const struct followed_process *followed,
                                     struct machine *machine) {
    if (followed->facts.running || !is_mapped(followed, machine))
        return followed->facts.running;
    const struct followed_thread *thread = present_thread(followed, machine);
    return thread ? thread->number : followed->facts.latest;
}
