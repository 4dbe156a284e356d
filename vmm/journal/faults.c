#include "vmm/journal/faults.h"

#include "vmm/guests/program/threads.h"
#include "vmm/machine/access.h"

#include <inttypes.h>

const char *const fault_names[FAULT_KINDS] = {
    [FAULT_CLOCK_JUMP] = "clock_jump", [FAULT_FLIP] = "flip",   [FAULT_FAIL] = "fail",
    [FAULT_SHORT] = "short",           [FAULT_PAUSE] = "pause", [FAULT_KILL] = "kill",
};

bool fault_needs_program(const struct fault *fault) {
    return fault->kind != FAULT_CLOCK_JUMP && fault->kind != FAULT_FLIP &&
           (fault->kind != FAULT_KILL || fault->target);
}

static const char *check_fault(const void *object, const struct image *image) {
    enum { HIGHEST_ERRNO = 4095 };
    const struct fault *fault = object;
    if (image->guest != &program_guest && fault_needs_program(fault))
        return "kind is for program guests only";
    if (fault->kind == FAULT_KILL && (fault->amount < 1 || fault->amount > SIGNALS))
        return "amount is no signal";
    if (fault->kind == FAULT_FAIL && fault->amount > HIGHEST_ERRNO)
        return "amount is no errno";
    return NULL;
}

const struct field fault_fields[] = {
    FIELD(struct fault, at_ns),  FIELD_BELOW(struct fault, kind, FAULT_KINDS),
    FIELD(struct fault, target), FIELD(struct fault, amount),
    FIELD(struct fault, count),  FIELD_RULES(check_fault),
};

static const char *check_order(const void *object, const struct image *image) {
    (void)image;
    const struct faults *faults = object;
    for (size_t i = 1; i < faults->count; i++)
        if (faults->items[i].at_ns < faults->items[i - 1].at_ns)
            return "at_ns is out of order";
    return NULL;
}

const struct field faults_fields[] = {FIELD_ARRAY(struct faults, items, count, fault_fields),
                                      FIELD_RULES(check_order)};

static size_t count_due(const struct faults *faults, uint64_t now_ns) {
    return count_keys_up_to(faults->items, faults->count, sizeof *faults->items, now_ns);
}

bool faults_add(struct faults *faults, const struct fault *fault) {
    if (faults->count == MAX_FAULTS)
        return false;
    size_t at = count_due(faults, fault->at_ns);
    memmove(&faults->items[at + 1], &faults->items[at], (faults->count++ - at) * sizeof *fault);
    faults->items[at] = *fault;
    return true;
}

static void remove_at(struct faults *faults, size_t at) {
    memmove(&faults->items[at], &faults->items[at + 1],
            (--faults->count - at) * sizeof *faults->items);
}

static bool waits_for_syscall(const struct fault *fault) {
    return fault->kind == FAULT_FAIL || fault->kind == FAULT_SHORT;
}

static void flip(struct machine *machine, const struct fault *fault) {
    uint64_t address = fault->target + fault->amount / 8;
    uint8_t byte;
    if (!guest_read(machine, address, &byte, 1, 0)) {
        machine_warn(machine, "a flip fault did nothing: no memory is mapped at %#" PRIx64,
                     address);
        return;
    }
    byte ^= 1 << fault->amount % 8;
    guest_write(machine, address, &byte, 1, 0);
}

static void strike_thread(struct machine *machine, const struct fault *fault) {
    struct thread *thread = thread_find(&machine->state.program, fault->target);
    if (!thread)
        machine_warn(machine, "a %s fault did nothing: there is no thread %" PRIu64 " at its time",
                     fault_names[fault->kind], fault->target);
    else if (fault->kind == FAULT_PAUSE)
        thread->paused_until_ns = max64(
            thread->paused_until_ns, min64(machine->state.clock.now_ns + fault->amount, NEVER_NS));
    else if (!thread_end(machine, thread))
        machine_crash(machine, (int)fault->amount, NO_ADDRESS,
                      "a kill fault ended the last thread");
}

static void apply(struct machine *machine, const struct fault *fault) {
    if (fault->kind == FAULT_CLOCK_JUMP)
        clock_jump(&machine->state.clock, (int64_t)fault->amount, fault->target);
    else if (fault->kind == FAULT_FLIP)
        flip(machine, fault);
    else if (fault->kind == FAULT_KILL && fault->target == 0)
        machine_crash(machine, (int)fault->amount, NO_ADDRESS, "killed by a fault");
    else
        strike_thread(machine, fault);
}

void faults_apply_due(struct machine *machine) {
    struct faults *faults = &machine->state.faults;
    for (size_t at = 0; at < faults->count &&
                        faults->items[at].at_ns <= machine->state.clock.now_ns &&
                        !machine->state.result.ended;) {
        struct fault fault = faults->items[at];
        if (waits_for_syscall(&fault)) {
            at++;
        } else {
            remove_at(faults, at);
            apply(machine, &fault);
        }
    }
}

uint64_t faults_next_ns(const struct faults *faults, uint64_t now_ns) {
    size_t at = count_due(faults, now_ns);
    return at < faults->count ? faults->items[at].at_ns : NEVER_NS;
}

bool faults_take_for_syscall(struct faults *faults, uint64_t now_ns, uint64_t number,
                             struct fault *taken) {
    for (size_t at = 0, due = count_due(faults, now_ns); at < due; at++) {
        struct fault *fault = &faults->items[at];
        if (waits_for_syscall(fault) && fault->target == number) {
            *taken = *fault;
            if (--fault->count == 0)
                remove_at(faults, at);
            return true;
        }
    }
    return false;
}
