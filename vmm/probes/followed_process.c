#include "vmm/probes/followed_process.h"

#include "vmm/base/allocate.h"
#include "vmm/guests/linux/guest.h"
#include "vmm/machine/access.h"
#include "vmm/probes/processes.h"

#include <sched.h>
#include <sys/syscall.h>

static bool open_kernel(const struct followed_process *followed, struct machine *machine,
                        struct kernel *kernel) {
    return !followed->ignores_layout && processes_open(machine, kernel);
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

static uint64_t present_key(const struct followed_process *followed, struct machine *machine) {
    struct kernel kernel;
    if (open_kernel(followed, machine, &kernel))
        return kernel_number(kernel, task_running(kernel), TASK_THREAD);
    return guest_word(machine, followed->facts.stack_slot);
}

static struct followed_thread *present_thread(const struct followed_process *followed,
                                              struct machine *machine) {
    const uint64_t key = present_key(followed, machine);
    for (size_t i = 0; i < followed->threads.count; i++)
        if (followed->threads.items[i].key == key)
            return &followed->threads.items[i];
    return NULL;
}

// Notes that the present thread is in ring 3, and gives it a number if it is new.
static void run_present_thread(struct followed_process *followed, struct machine *machine) {
    struct followed_facts *facts = &followed->facts;
    const struct followed_thread *known = present_thread(followed, machine);
    facts->running = facts->latest = known ? known->number : ++facts->threads_seen;
    if (known)
        return;
    facts->threads_awaited -= facts->threads_awaited > 0;
    APPEND(followed->threads, (struct followed_thread){.number = facts->running,
                                                       .key = present_key(followed, machine)});
}

static void remove_thread(struct followed_process *followed, struct followed_thread *thread) {
    const struct followed_thread *last = &followed->threads.items[--followed->threads.count];
    memmove(thread, thread + 1, (last - thread) * sizeof *thread);
}

static void begin_program(struct followed_process *followed, const struct machine *machine) {
    followed->facts = (struct followed_facts){.programs = followed->facts.programs + 1,
                                              .cr3 = page_floor(machine_pc(machine)->system.cr3)};
    followed->threads.count = 0;
}

static void forget(struct followed_process *followed) {
    followed->facts.cr3 = followed->facts.threads_awaited = followed->threads.count = 0;
}

static bool is_clone(uint64_t number) {
    return number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork;
}

static bool makes_thread(struct machine *machine, const struct cpu *registers) {
    const uint64_t call = registers->gpr[RAX], first = registers->gpr[RDI];
    if (call == SYS_clone3)
        return guest_word(machine, first) & CLONE_THREAD;
    return call == SYS_clone && first & CLONE_THREAD;
}

bool followed_call_forks(struct machine *machine, const struct cpu *registers) {
    return is_clone(registers->gpr[RAX]) && !makes_thread(machine, registers);
}

// A new process enters ring 3 as if it returned from its parent's call, with the result 0.
static bool is_new_child(struct kernel kernel, uint64_t task, const struct cpu *registers) {
    return !registers->gpr[RAX] && task == kernel_word(kernel, task, TASK_LEADER) &&
           is_clone(processes_system_call(kernel, task));
}

static bool enter_by_task(struct followed_process *followed, struct kernel kernel,
                          const struct cpu *registers) {
    struct followed_facts *facts = &followed->facts;
    const uint64_t task = task_running(kernel), pid = kernel_number(kernel, task, TASK_PROCESS),
                   executions = kernel_word(kernel, task, TASK_EXECUTIONS);
    const bool is_start = calls_is_start_of_program(registers);
    const bool is_followed =
        facts->programs
            ? facts->cr3 && pid == facts->pid
            : task_is_users(kernel, task) && (is_start || is_new_child(kernel, task, registers));
    if (!is_followed)
        return false;
    const bool begins = executions != facts->executions;
    if (begins) {
        begin_program(followed, kernel.machine);
        facts->pid = pid;
        facts->leader = task;
        facts->executions = executions;
        facts->is_fork = !is_start;
    }
    run_present_thread(followed, kernel.machine);
    return begins;
}

// A process may be killed unseen, and its page tables and stacks then go to others.
static bool seems_killed(const struct followed_process *followed, struct machine *machine,
                         const struct cpu *registers) {
    if (is_mapped(followed, machine))
        return guest_word(machine, followed->facts.mark_address) != followed->facts.mark;
    return !calls_is_start_of_program(registers) && present_thread(followed, machine);
}

// A child of vfork() has the page tables of its parent, so a new thread is accepted only when one
// has been asked for.
static bool enter_by_guess(struct followed_process *followed, struct machine *machine,
                           const struct cpu *registers) {
    struct followed_facts *facts = &followed->facts;
    if (seems_killed(followed, machine, registers))
        forget(followed);
    const bool begins = !is_mapped(followed, machine),
               is_known = present_thread(followed, machine) != NULL;
    if (begins) {
        if (!machine_pc(machine)->is_booted || !calls_is_start_of_program(registers) ||
            (facts->programs && !is_known))
            return false;
        begin_program(followed, machine);
        facts->stack_slot = layout_find_stack_slot(machine);
        facts->mark_address = calls_find_random_bytes(machine, registers->gpr[RSP]);
        facts->mark = guest_word(machine, facts->mark_address);
    } else if (!is_known && !facts->threads_awaited) {
        return false;
    }
    run_present_thread(followed, machine);
    return begins;
}

bool followed_enter(struct followed_process *followed, struct machine *machine,
                    const struct cpu *registers) {
    struct kernel kernel;
    return open_kernel(followed, machine, &kernel) ? enter_by_task(followed, kernel, registers)
                                                   : enter_by_guess(followed, machine, registers);
}

static void cross_off_pid(void *context, struct kernel kernel, uint64_t task) {
    uint64_t *missing = context;
    if (*missing == kernel_number(kernel, task, TASK_PROCESS))
        *missing = 0;
}

// The pid of a process that has ended may go to a new task, so this is called before each is made.
static void forget_if_ended(struct followed_process *followed, struct machine *machine) {
    struct kernel kernel;
    uint64_t missing = followed->facts.pid;
    if (!followed->facts.cr3 || !open_kernel(followed, machine, &kernel))
        return;
    processes_visit_tasks(kernel, cross_off_pid, &missing);
    if (missing)
        forget(followed);
}

static void note_call(struct followed_process *followed, struct machine *machine,
                      struct followed_thread *thread, const struct cpu *registers) {
    struct followed_facts *facts = &followed->facts;
    const uint64_t number = registers->gpr[RAX];
    facts->threads_awaited += makes_thread(machine, registers);
    if (number == SYS_exit)
        remove_thread(followed, thread);
    if (number == SYS_exit_group || (!followed->threads.count && !facts->threads_awaited)) {
        facts->has_exited = true;
        facts->status = (uint8_t)registers->gpr[RDI];
    }
}

void followed_leave(struct followed_process *followed, struct machine *machine,
                    const struct cpu *registers, bool is_syscall) {
    struct followed_facts *facts = &followed->facts;
    struct followed_thread *thread = followed_find_thread(followed, facts->running);
    if (!thread) {
        if (is_syscall && is_clone(registers->gpr[RAX]))
            forget_if_ended(followed, machine);
        return;
    }
    facts->running = 0;
    facts->left_at = machine->progress.instructions;
    if (facts->mark_address)
        facts->mark = guest_word(machine, facts->mark_address);
    memcpy(&thread->cpu, registers, offsetof(struct cpu, extensions.opmask));
    if (is_syscall)
        note_call(followed, machine, thread, registers);
}

// A child of vfork() uses the memory of its parent, whose last thread then counts as responsible.
static bool has_memory_of_process(const struct followed_process *followed, struct kernel kernel) {
    const uint64_t task = task_running(kernel), memory = kernel_word(kernel, task, TASK_MEMORY);
    return kernel_number(kernel, task, TASK_PROCESS) == followed->facts.pid ||
           (memory && memory == kernel_word(kernel, followed->facts.leader, TASK_MEMORY));
}

uint64_t followed_responsible_thread(const struct followed_process *followed,
                                     struct machine *machine) {
    struct kernel kernel;
    if (followed->facts.running || !is_mapped(followed, machine))
        return followed->facts.running;
    if (open_kernel(followed, machine, &kernel) && !has_memory_of_process(followed, kernel))
        return 0;
    const struct followed_thread *thread = present_thread(followed, machine);
    return thread ? thread->number : followed->facts.latest;
}
