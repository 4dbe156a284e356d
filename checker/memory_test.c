#include "checker/memory_test.h"

#include "vmm/guests/linux/guest.h"
#include "vmm/guests/program/guest.h"

enum { PAGES_PER_LOOK = 4096 };

static uint64_t search(struct machine *machine, const struct snapshot *snapshot, uint64_t start,
                       uint64_t end, uint64_t give_up_ns) {
    for (uint64_t page = start / PAGE_BYTES; page < end / PAGE_BYTES; page++) {
        if (page % PAGES_PER_LOOK == 0 && host_clock_ns(CLOCK_KIND_MONOTONIC) > give_up_ns)
            break;
        const uint8_t *own = machine->engine->operations->read_page(machine->engine, page);
        const uint8_t *saved = tree_page(snapshot->host->store, snapshot->root, page);
        if (own != saved && memcmp(own, saved, PAGE_BYTES) != 0)
            return page;
    }
    return NO_PAGE;
}

uint64_t first_unlike_page(struct machine *machine, const struct snapshot *snapshot,
                           uint64_t patience_ns) {
    uint64_t give_up_ns = host_clock_ns(CLOCK_KIND_MONOTONIC) + patience_ns, page = NO_PAGE;
    if (machine_is_linux(machine))
        return search(machine, snapshot, 0, pc_ram_end(machine_pc(machine)), give_up_ns);
    const struct regions *regions = &machine_process(machine)->regions;
    for (size_t i = 0; page == NO_PAGE && i < regions->count; i++)
        if (region_rights(regions->items[i].flags))
            page = search(machine, snapshot, regions->items[i].start, regions->items[i].end,
                          give_up_ns);
    return page;
}
