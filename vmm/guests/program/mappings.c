// The memory limit counts pages that can be accessed, touched or not. Reservations with no rights
// are free, and stacks, which stay almost empty, have an allowance of their own.
#include "vmm/guests/program/mappings.h"

#include <inttypes.h>

#define STACK_ALLOWANCE (UINT64_C(16) << 30)

static uint64_t accessible_bytes(const struct regions *regions, uint64_t start, uint64_t end,
                                 uint64_t stack_flag) {
    uint64_t total = 0;
    for (size_t i = 0; i < regions->count; i++) {
        const struct region *region = &regions->items[i];
        if (region_rights(region->flags) && (region->flags & REGION_STACK) == stack_flag &&
            region->start < end && start < region->end)
            total += min64(end, region->end) - max64(start, region->start);
    }
    return total;
}

uint64_t mappings_charged(const struct regions *regions) {
    return accessible_bytes(regions, 0, USER_ADDRESS_END, 0);
}

bool mappings_fit(const struct process *process) {
    return mappings_charged(&process->regions) <= process->memory_limit &&
           accessible_bytes(&process->regions, 0, USER_ADDRESS_END, REGION_STACK) <=
               STACK_ALLOWANCE;
}

bool mappings_have_room(const struct process *process, uint64_t start, uint64_t end,
                        uint64_t flags) {
    const struct regions *regions = &process->regions;
    if (!region_rights(flags) || !regions_have_room(regions))
        return regions_have_room(regions);
    uint64_t stack = flags & REGION_STACK;
    uint64_t total = accessible_bytes(regions, 0, USER_ADDRESS_END, stack) -
                     accessible_bytes(regions, start, end, stack) + (end - start);
    return total <= (stack ? STACK_ALLOWANCE : process->memory_limit);
}

bool mappings_allow(struct machine *machine, uint64_t start, uint64_t end, uint64_t flags) {
    const struct process *process = machine_process(machine);
    const bool has_room = mappings_have_room(process, start, end, flags);
    if (!has_room && regions_have_room(&process->regions) && !(flags & REGION_STACK))
        machine_warn(machine,
                     "the guest asked for more than its %" PRIu64
                     " MiB of memory and got ENOMEM; --memory raises the limit",
                     process->memory_limit >> 20);
    return has_room;
}

void mappings_protect(struct machine *machine, uint64_t start, uint64_t end, uint64_t flags) {
    regions_set(&machine_process(machine)->regions, start, end, flags);
    machine->engine->operations->remap(machine->engine, start / PAGE_BYTES, end / PAGE_BYTES);
}

void mappings_replace(struct machine *machine, uint64_t start, uint64_t end, uint64_t flags) {
    if (!regions_are_free(&machine_process(machine)->regions, start, end)) // holes are zero already
        machine->engine->operations->discard(machine->engine, start / PAGE_BYTES, end / PAGE_BYTES);
    mappings_protect(machine, start, end, flags);
}
