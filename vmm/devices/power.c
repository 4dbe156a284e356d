#include "vmm/devices/power.h"

#include "vmm/devices/pc.h"

#include <signal.h>

enum { SLEEP_TYPE_SHIFT = 2, SLEEP_ENABLE = 1 << 5 };

// What follows the last announcement of a panic, or NULL.
static const char *find_panic(const char *text, size_t size) {
    static const char announcement[] = "Kernel panic - not syncing: ";
    const size_t length = sizeof announcement - 1;
    for (size_t end = size; end >= length; end--)
        if (memcmp(text + end - length, announcement, length) == 0)
            return text + end;
    return NULL;
}

void power_crash(struct machine *machine, const char *event) {
    struct buffer tail = {0};
    console_tail(&machine_pc(machine)->console, &tail);
    buffer_append(&tail, "", 1);
    const char *reason = find_panic((const char *)tail.bytes, tail.size);
    if (reason)
        machine_crash(machine, SIGABRT, NO_ADDRESS, "kernel panic: %.*s",
                      (int)strcspn(reason, "\n"), reason);
    else
        machine_crash(machine, SIGABRT, NO_ADDRESS, "%s", event);
    buffer_free(&tail);
}

void power_write_sleep(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    if (offset == 0 && size == 1 &&
        value == (SLEEP_ENABLE | POWER_OFF_SLEEP_TYPE << SLEEP_TYPE_SHIFT))
        power_crash(machine, "the guest's kernel turned the machine off");
}

void power_write_reset(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    if (offset == 0 && size == 1 && value == RESET_VALUE)
        power_crash(machine, "the guest's kernel reset the machine");
}
