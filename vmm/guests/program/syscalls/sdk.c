// Serves the calls that a program makes to the VMM through the SDK, guest/dejavm.h.
#include "guest/dejavm.h"
#include "vmm/guests/program/syscalls/calls.h"
#include "vmm/machine/reports.h"
#include "vmm/machine/run.h"

int64_t sys_dejavm(struct call *call) {
    struct machine *machine = call->machine;
    if (call->argument[0] == DEJAVM_RANDOM) {
        uint64_t value = random_next(&machine->state.random.sdk);
        return call_put(call, call->argument[1], &value, sizeof value);
    }
    if (call->argument[0] == DEJAVM_REPORT || call->argument[0] == DEJAVM_REPORT_JSON)
        return report_take(machine, call->argument[0], call->argument[1], call->argument[2]);
    char text[MAX_MARK_BYTES];
    if (guest_read_string(machine, call->argument[1], text, sizeof text) == -EFAULT)
        return -EFAULT;
    if (call->argument[0] == DEJAVM_MARK)
        run_saw_mark(machine->run, text);
    else if (call->argument[0] == DEJAVM_FAIL)
        machine_crash(machine, SIGABRT, NO_ADDRESS, "assertion failed: %s", text);
    else
        return -EINVAL;
    return 0;
}
