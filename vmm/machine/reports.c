#include "vmm/machine/reports.h"

#include "vmm/base/allocate.h"
#include "vmm/machine/access.h"
#include "vmm/machine/events.h"
#include "vmm/machine/run.h"

#include <errno.h>
#include <stdlib.h>

int64_t report_take(struct machine *machine, uint64_t format, uint64_t address, uint64_t size) {
    if (!size || size > MAX_REPORT_BYTES) {
        machine_warn(machine, "ignored a message from the guest's SDK: it is %s",
                     size ? "longer than 1 MiB" : "empty");
        return -EINVAL;
    }
    uint8_t *bytes = allocate(size);
    bool is_read = guest_read(machine, address, bytes, size, RIGHT_READ);
    if (is_read) {
        event_emit(machine, EVENT_REPORT, format, bytes, size);
        run_saw_report(machine->run, machine->state.clock.now_ns, format, bytes, size);
    }
    free(bytes);
    return is_read ? 0 : -EFAULT;
}
