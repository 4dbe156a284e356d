// A run is counted in steps. A step is normally one instruction. In a guest with a kernel, taking
// an interrupt is a step too, and an instruction that faults makes one step together with the
// delivery of its exception. So every step leads to a new state, and the count of steps identifies
// that state.
#include "vmm/engines/interp/run.h"

#include "vmm/engines/interp/debug.h"
#include "vmm/engines/interp/exceptions.h"

// Translated code does not look at the host's tick, so it runs at most so many steps at a time.
enum { STEPS_PER_LOOK = 1 << 20 };

// What setjmp() gives. An exception is 1.
enum { JUMP_ABANDONED = 2, JUMP_STOPPED };

static void count_block_so_far(struct interp *cpu) {
    if (cpu->current)
        cpu->budget -= cpu->current - cpu->first;
    cpu->first = cpu->current;
}

static void report_count(struct interp *cpu) {
    count_block_so_far(cpu);
    cpu->engine.hooks.count(cpu->engine.hooks.context, cpu->reported_budget - cpu->budget);
    cpu->reported_budget = cpu->budget;
}

static void load_registers(struct interp *cpu) {
    memcpy(cpu->gpr, cpu->registers->gpr, sizeof cpu->registers->gpr);
    cpu->gpr[RIP] = cpu->registers->rip;
    cpu->flags = cpu->registers->rflags;
    cpu->xmm = cpu->registers->fpu.xmm;
    cpu->postponed = NULL;
}

static void store_registers(struct interp *cpu) {
    memcpy(cpu->registers->gpr, cpu->gpr, sizeof cpu->registers->gpr);
    cpu->registers->rip = cpu->gpr[RIP];
    cpu->registers->rflags = cpu->flags;
}

struct machine *leave_for_board(struct interp *cpu) {
    report_count(cpu);
    end_block(cpu);
    cpu->must_return = true;
    return cpu->engine.hooks.context;
}

void interp_notice(struct interp *cpu, enum watch_event event) {
    if (!cpu->engine.watch)
        return;
    report_count(cpu);
    store_registers(cpu);
    cpu->engine.watch->notice(cpu->engine.watch, event, cpu->registers);
}

// Ends the run as if the current instruction had not been begun.
static _Noreturn void stop_before_instruction(struct interp *cpu) {
    cpu->gpr[RIP] -= cpu->current->length;
    cpu->flags |= cpu->resume_flag;
    cpu->current = NULL;
    longjmp(cpu->on_exception, JUMP_STOPPED);
}

bool interp_begin_call(struct interp *cpu) {
    const struct watch *watch = cpu->engine.watch;
    if (watch && watch->wants_calls) {
        interp_notice(cpu, WATCH_CALLING);
        if (watch->must_stop)
            stop_before_instruction(cpu);
    }
    if (!cpu->engine.board)
        return true;
    report_count(cpu);
    store_registers(cpu);
    const enum call_start start = cpu->engine.board->begin_call(cpu->engine.hooks.context);
    if (start != START_PLAINLY) {
        load_registers(cpu);
        leave_for_board(cpu);
    }
    return start != START_ANSWERED;
}

void interp_enter_process(struct interp *cpu) {
    report_count(cpu);
    store_registers(cpu);
    if (cpu->engine.board->enter_process(cpu->engine.hooks.context)) {
        load_registers(cpu);
        leave_for_board(cpu);
    }
}

void interp_note_access(struct interp *cpu, uint64_t address, size_t size, unsigned right) {
    struct watch *watch = cpu->engine.watch;
    const struct watchpoint *point = watch ? watch_find(watch, address, size, right) : NULL;
    if (!point)
        return;
    report_count(cpu);
    end_block(cpu);
    watch->touch(watch, point, false);
}

INLINE const struct block *find_block(struct interp *cpu, uint64_t rip) {
    const struct page_frame *frame = tlb_executable(&cpu->mmu.tlb, rip);
    if (frame && frame->code) {
        uint32_t offset = frame->code->block_at[rip % PAGE_BYTES];
        if (offset)
            return (const struct block *)(cpu->mmu.code.arena + offset);
    }
    return block_fetch(cpu);
}

// Only the last instruction of a block may set RIP.
INLINE void run_block(struct interp *cpu, uint64_t limit) {
    uint64_t rip = cpu->gpr[RIP];
    const struct block *block = cpu->lend_block ? cpu->lend_block(cpu) : NULL;
    if (!block)
        block = find_block(cpu, rip);
    const struct instruction *instruction = cpu->first = block->instructions;
    cpu->end = instruction + min64(block->count, limit);
    do {
        cpu->current = instruction;
        cpu->gpr[RIP] = rip += instruction->length;
        instruction->execute(cpu, instruction);
    } while ((uintptr_t)++instruction < (uintptr_t)cpu->end);
    cpu->budget -= instruction - cpu->first;
    cpu->current = NULL;
}

static _Noreturn void debug_trap(struct interp *cpu, uint64_t causes) {
    cpu->system->dr6 = (cpu->system->dr6 & ~UINT64_C(15)) | causes;
    raise_exception(cpu, VECTOR_DEBUG, 0);
}

// What an instruction stores comes from registers or memory, so these show every difference that
// it can have made.
static void fold_registers(struct interp *cpu, const struct instruction *done) {
    uint64_t mixed = hash_bytes(cpu->gpr, sizeof cpu->gpr).low ^ cpu->flags;
    if (done->uses_fpu)
        mixed += hash_bytes(&cpu->registers->fpu, sizeof cpu->registers->fpu).low;
    if (done->uses_fpu && cpu->engine.is_v3)
        mixed -= hash_bytes(cpu->registers->extensions.ymm_high,
                            sizeof cpu->registers->extensions.ymm_high)
                     .low;
    fold_in(cpu->engine.fold, mixed);
}

static bool takes_interrupt(const struct interp *cpu) {
    return cpu->wants_interrupt && cpu->flags & FLAG_IF && !cpu->system->interrupt_shadow;
}

// One step, with all that can come before and after an instruction.
static void step_with_care(struct interp *cpu) {
    struct system_cpu *system = cpu->system;
    if (takes_interrupt(cpu)) {
        enter_interrupt(cpu, cpu->engine.board->take_interrupt(leave_for_board(cpu)), FROM_DEVICE,
                        0);
        cpu->budget--;
        return;
    }
    if (system->is_halted) {
        cpu->must_return = true;
        return;
    }
    uint64_t flags = cpu->flags, code = system->cs;
    if (!(flags & FLAG_RF) && debug_breakpoints_here(cpu))
        debug_trap(cpu, debug_breakpoints_here(cpu));
    system->interrupt_shadow = false;
    cpu->resume_flag = flags & FLAG_RF;
    cpu->flags &= ~FLAG_RF;
    cpu->debug_hits = 0;
    run_block(cpu, 1);
    cpu->resume_flag = 0;
    if (cpu->engine.fold)
        fold_registers(cpu, cpu->first);
    // An instruction that enters the kernel clears TF before its trap, and MOV SS has none.
    bool traps = flags & FLAG_TF && (cpu->flags & FLAG_TF || system->cs == code) &&
                 !(system->interrupt_shadow && cpu->first->mnemonic == ZYDIS_MNEMONIC_MOV);
    if (traps || cpu->debug_hits) {
        cpu->budget++; // the trap is part of the same step
        debug_trap(cpu, cpu->debug_hits | (traps ? DR6_SINGLE_STEP : 0));
    }
}

static void run_accelerated(struct interp *cpu, uint64_t limit) {
    uint64_t wanted = cpu->accelerate(cpu, limit);
    if (wanted && cpu->budget)
        run_block(cpu, min64(wanted, cpu->budget));
}

// Lets the watch see the step that is about to be made.
static bool is_stopped(struct interp *cpu) {
    struct watch *watch = cpu->engine.watch;
    if (watch->wants_look) {
        watch->wants_look = false;
        interp_notice(cpu, WATCH_LOOK);
    }
    if (!watch->must_stop && watch_next_breakpoint(watch, cpu->gpr[RIP]) == cpu->gpr[RIP] &&
        !takes_interrupt(cpu) && !cpu->system->is_halted)
        interp_notice(cpu, WATCH_BREAKPOINT);
    cpu->must_return |= watch->must_stop;
    return watch->must_stop;
}

static uint64_t steps_before_breakpoint(struct interp *cpu) {
    uint64_t rip = cpu->gpr[RIP];
    if (watch_next_breakpoint(cpu->engine.watch, rip + 1) - rip >= page_remainder(rip))
        return NO_LIMIT;
    const struct block *block = find_block(cpu, rip);
    size_t steps = 0;
    do
        rip += block->instructions[steps++].length;
    while (steps < block->count && watch_next_breakpoint(cpu->engine.watch, rip) != rip);
    return steps;
}

// Translated code leaves before each breakpoint, and before each access near a watchpoint.
static void run_watched_block(struct interp *cpu) {
    uint64_t budget = cpu->budget;
    uint64_t wanted =
        cpu->accelerate ? cpu->accelerate(cpu, min64(budget, STEPS_PER_LOOK)) : NO_LIMIT;
    if (wanted && cpu->budget && (cpu->budget == budget || !is_stopped(cpu)))
        run_block(cpu, min64(min64(wanted, cpu->budget), steps_before_breakpoint(cpu)));
}

// The flags that call for step_with_care(). FLAG_FIXED is always set, so a fold sees every step.
INLINE uint64_t careful_flags_of(const struct interp *cpu) {
    return FLAG_TF | FLAG_RF | (cpu->wants_interrupt ? FLAG_IF : 0) |
           (cpu->engine.fold ? FLAG_FIXED : 0);
}

INLINE bool needs_care(const struct interp *cpu, uint64_t careful_flags) {
    const struct system_cpu *system = cpu->system;
    return (cpu->flags & careful_flags) | system->interrupt_shadow | system->is_halted |
           (system->dr7 & DR7_ENABLES);
}

// A step can take any time, as REP MOVSB does, so the tick is looked at after each block.
INLINE bool may_go_on(const struct interp *cpu) {
    return cpu->budget && !cpu->must_return && cpu->seen_ticks == *cpu->ticks;
}

static void run_watched_until_tick(struct interp *cpu) {
    while (may_go_on(cpu) && !is_stopped(cpu)) {
        bool was_in_kernel = privilege(cpu) != 3;
        if (cpu->engine.watch->wants_look || needs_care(cpu, careful_flags_of(cpu)))
            step_with_care(cpu);
        else
            run_watched_block(cpu);
        if (was_in_kernel && privilege(cpu) == 3)
            interp_notice(cpu, WATCH_ENTERED);
    }
}

static void run_until_tick(struct interp *cpu) {
    const uint64_t careful_flags = careful_flags_of(cpu);
    while (may_go_on(cpu)) {
        if (needs_care(cpu, careful_flags))
            step_with_care(cpu);
        else if (!cpu->accelerate)
            run_block(cpu, cpu->budget);
        else
            run_accelerated(cpu, min64(cpu->budget, STEPS_PER_LOOK));
    }
}

static void leave_program(struct interp *cpu, struct engine_exit *exit) {
    const struct exception *exception = &cpu->exception;
    *exit = (struct engine_exit){.kind = EXIT_EXCEPTION, .vector = exception->vector};
    if (exception->vector == PROGRAM_SYSCALL) {
        *exit = (struct engine_exit){.kind = EXIT_SYSCALL};
        cpu->gpr[RIP] = cpu->gpr[RCX] - SYSCALL_BYTES;
    } else if (exception->vector == VECTOR_PAGE_FAULT) {
        exit->address = exception->address;
        exit->access = page_fault_access(exception->error_code);
    }
    cpu->must_return = true;
}

// Delivering may raise another exception, which comes back here.
static void take_exception(struct interp *cpu, struct engine_exit *exit) {
    count_block_so_far(cpu);
    if (cpu->current)
        cpu->gpr[RIP] -= cpu->current->length;
    cpu->current = NULL;
    if (!cpu->engine.board) {
        leave_program(cpu, exit);
        return;
    }
    if (!deliver_exception(cpu)) {
        exit->kind = EXIT_SHUTDOWN;
        cpu->must_return = true;
    }
    cpu->budget--;
}

static bool is_abandoned(struct interp *cpu) {
    if (cpu->seen_ticks == *cpu->ticks)
        return false;
    cpu->seen_ticks = *cpu->ticks;
    struct cpu sample = {.rip = cpu->gpr[RIP]};
    memcpy(sample.gpr, cpu->gpr, sizeof sample.gpr);
    return cpu->engine.hooks.interrupted(cpu->engine.hooks.context, &sample);
}

void interp_abandon_if_asked(struct interp *cpu) {
    if (!is_abandoned(cpu))
        return;
    count_block_so_far(cpu);
    cpu->current = NULL;
    longjmp(cpu->on_exception, JUMP_ABANDONED);
}

void interp_run(struct interp *cpu, uint64_t limit, struct engine_exit *exit) {
    *exit = (struct engine_exit){.kind = EXIT_STEPPED};
    load_registers(cpu);
    cpu->budget = cpu->reported_budget = limit;
    cpu->must_return = false;
    cpu->delivering = -1;
    cpu->wants_interrupt =
        cpu->engine.board && cpu->engine.board->has_interrupt(cpu->engine.hooks.context);
    if (cpu->engine.watch)
        cpu->engine.watch->wants_look = true;
    switch (setjmp(cpu->on_exception)) {
    case 0:
        if (cpu->engine.board && limit)
            cpu->engine.board->begin_run(cpu->engine.hooks.context);
        break;
    case JUMP_STOPPED:
        cpu->must_return = true;
        break;
    case JUMP_ABANDONED:
        exit->kind = EXIT_ABANDONED;
        cpu->must_return = true;
        break;
    default:
        take_exception(cpu, exit);
    }
    cpu->resume_flag = 0;
    while (cpu->budget && !cpu->must_return) {
        (cpu->engine.watch ? run_watched_until_tick : run_until_tick)(cpu);
        if (cpu->budget && !cpu->must_return && is_abandoned(cpu)) {
            *exit = (struct engine_exit){.kind = EXIT_ABANDONED, .is_between_steps = true};
            break;
        }
    }
    report_count(cpu);
    store_registers(cpu);
}
