#include "vmm/journal/journal.h"

#include "vmm/leaks/leaks.h"
#include "vmm/machine/access.h"
#include "vmm/machine/actions.h"

#include <inttypes.h>

const char *const entry_names[ENTRY_KINDS] = {
    [ENTRY_WRITE] = "write", [ENTRY_REGISTER] = "register", [ENTRY_FAULT] = "fault",
    [ENTRY_SEED] = "seed",   [ENTRY_INPUT] = "input",       [ENTRY_MESSAGE] = "message",
    [ENTRY_LEAK] = "leak",   [ENTRY_FRAME] = "frame",       [ENTRY_CONTROL] = "control",
};

bool entry_is_well_formed(uint64_t kind, uint64_t target, const void *data, size_t size) {
    switch (kind) {
    case ENTRY_REGISTER:
        return size == sizeof(struct register_change) && load64(data) <= GPR_COUNT;
    case ENTRY_FAULT:
        return size == sizeof(struct fault) &&
               load64((const uint8_t *)data + offsetof(struct fault, kind)) < FAULT_KINDS;
    case ENTRY_SEED:
        return size == 0;
    case ENTRY_FRAME:
        return size <= MAX_FRAME_BYTES;
    case ENTRY_CONTROL:
        return target < CONTROLS && size == sizeof(uint64_t);
    case ENTRY_LEAK:
        return target < LEAK_COUNT;
    default:
        return kind < ENTRY_KINDS;
    }
}

static bool set_register(struct machine *machine, uint64_t number,
                         const struct register_change *change, struct error *error) {
    struct cpu *cpu = machine_cpu_of(machine, number);
    if (!cpu)
        return fail(error, "there is no thread %" PRIu64, number);
    if (change->index < GPR_COUNT)
        cpu->gpr[change->index] = change->value;
    else if (change->value < USER_ADDRESS_END || machine_is_linux(machine))
        cpu->rip = change->value;
    else
        return fail(error, "rip cannot be %#" PRIx64 ", which is outside the address space",
                    change->value);
    return true;
}

static bool carry_out(struct machine *machine, enum entry_kind kind, uint64_t target,
                      const void *data, size_t size, struct error *error) {
    if (kind == ENTRY_FRAME && !machine_is_linux(machine))
        return fail(error, "only a Linux guest takes a frame");
    switch (kind) {
    case ENTRY_WRITE:
        return guest_write(machine, target, data, size, 0) ||
               fail_unmapped(machine, "write", target, size, error);
    case ENTRY_REGISTER:
        return set_register(machine, target, data, error);
    case ENTRY_FAULT:
        return actions_add_fault(machine, data, error);
    case ENTRY_SEED:
        machine_seed(machine, target);
        return true;
    case ENTRY_FRAME:
        virtio_net_receive(machine, data, size);
        return true;
    case ENTRY_CONTROL:
        return actions_apply_control(machine, target, load64(data), error);
    case ENTRY_MESSAGE:
        return mailbox_post(machine, target, data, size, error);
    default: // input and leaks are recorded by what takes them
        return true;
    }
}

bool journal_repeat(struct machine *machine, enum entry_kind kind, uint64_t target,
                    const void *data, size_t size, struct error *error) {
    if (!carry_out(machine, kind, target, data, size, error))
        return false;
    struct position here = machine_position(machine);
    struct entry entry = {here.time_ns, here.instructions, kind, target};
    uint8_t *record = history_append(&machine->histories[HISTORY_JOURNAL], sizeof entry + size);
    memcpy(record, &entry, sizeof entry);
    if (size)
        memcpy(record + sizeof entry, data, size);
    machine->progress.entries += kind != ENTRY_INPUT;
    return true;
}

bool journal_enter(struct machine *machine, enum entry_kind kind, uint64_t target, const void *data,
                   size_t size, struct error *error) {
    struct position misfit = machine->progress.misfit;
    schedule_leave(machine);
    if (journal_repeat(machine, kind, target, data, size, error))
        return true;
    machine->progress.misfit = misfit;
    return false;
}
