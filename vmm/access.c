#include "vmm/access.h"

#include <errno.h>
#include <inttypes.h>

bool guest_can_access(const struct machine *machine, uint64_t address, uint64_t size,
                      unsigned rights) {
    return regions_span(&machine->state.program.regions, address, size, rights) == size;
}

bool guest_read(struct machine *machine, uint64_t address, void *bytes, size_t size,
                unsigned rights) {
    if (!guest_can_access(machine, address, size, rights))
        return false;
    for (size_t done = 0, part; done < size; done += part, address += part) {
        part = min64(size - done, page_remainder(address));
        const uint8_t *page =
            machine->engine->operations->read_page(machine->engine, address / PAGE_BYTES);
        memcpy((uint8_t *)bytes + done, page + address % PAGE_BYTES, part);
    }
    return true;
}

bool guest_write(struct machine *machine, uint64_t address, const void *bytes, size_t size,
                 unsigned rights) {
    if (!guest_can_access(machine, address, size, rights))
        return false;
    for (size_t done = 0, part; done < size; done += part, address += part) {
        part = min64(size - done, page_remainder(address));
        uint8_t *page =
            machine->engine->operations->write_page(machine->engine, address / PAGE_BYTES, true);
        memcpy(page + address % PAGE_BYTES, (const uint8_t *)bytes + done, part);
    }
    return true;
}

int guest_read_string(struct machine *machine, uint64_t address, char *text, size_t capacity) {
    size_t size = regions_span(&machine->state.program.regions, address, capacity, RIGHT_READ);
    guest_read(machine, address, text, size, RIGHT_READ);
    if (memchr(text, 0, size))
        return 0;
    text[capacity - 1] = 0;
    return size < capacity ? -EFAULT : -ENAMETOOLONG;
}

size_t guest_fetch(struct machine *machine, uint64_t address,
                   uint8_t bytes[MAX_INSTRUCTION_BYTES]) {
    size_t size = regions_span(&machine->state.program.regions, address, MAX_INSTRUCTION_BYTES,
                               RIGHT_EXECUTE);
    guest_read(machine, address, bytes, size, RIGHT_EXECUTE);
    return size;
}

bool fail_unmapped(const struct machine *machine, const char *verb, uint64_t address, uint64_t size,
                   struct error *error) {
    return fail(error,
                "cannot %s %" PRIu64 " bytes at address 0x%" PRIx64
                ": guest memory is not mapped at 0x%" PRIx64,
                verb, size, address,
                address + regions_span(&machine->state.program.regions, address, size, 0));
}
