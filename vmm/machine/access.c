#include "vmm/machine/access.h"

#include <errno.h>
#include <inttypes.h>

// Finds where a virtual address is in the memory tree. A program's tree is indexed by virtual
// address, and a kernel's by physical address.
static bool locate(const struct machine *machine, uint64_t address, uint64_t *place) {
    *place = address;
    return !machine_runs_kernel(machine) ||
           machine->engine->operations->translate(machine->engine, address, place);
}

// Returns how many consecutive bytes from `address`, up to `size`, can be accessed.
static uint64_t span(const struct machine *machine, uint64_t address, uint64_t size,
                     unsigned rights) {
    if (!machine_runs_kernel(machine))
        return regions_span(machine->engine->regions, address, size, rights);
    uint64_t done = 0, place;
    while (done < size && locate(machine, address + done, &place))
        done += page_remainder(address + done);
    return min64(done, size);
}

bool guest_can_access(const struct machine *machine, uint64_t address, uint64_t size,
                      unsigned rights) {
    return span(machine, address, size, rights) == size;
}

static void copy_out(struct machine *machine, uint64_t address, bool is_virtual, uint8_t *bytes,
                     size_t size) {
    for (size_t done = 0, part; done < size; done += part, address += part) {
        uint64_t place = address;
        part = min64(size - done, page_remainder(address));
        if (!is_virtual || locate(machine, address, &place))
            memcpy(bytes + done,
                   machine->engine->operations->read_page(machine->engine, place / PAGE_BYTES) +
                       place % PAGE_BYTES,
                   part);
    }
}

static void copy_in(struct machine *machine, uint64_t address, bool is_virtual,
                    const uint8_t *bytes, size_t size) {
    const struct guest_kind *guest = machine->image->guest;
    bool is_tracked = !(guest->skips_tracking && guest->skips_tracking(machine));
    if (machine->engine->fold)
        fold_in(machine->engine->fold, hash_bytes(bytes, size).low + address);
    for (size_t done = 0, part; done < size; done += part, address += part) {
        uint64_t place = address;
        part = min64(size - done, page_remainder(address));
        if (!is_virtual || locate(machine, address, &place))
            memcpy(machine->engine->operations->write_page(machine->engine, place / PAGE_BYTES,
                                                           is_tracked) +
                       place % PAGE_BYTES,
                   bytes + done, part);
    }
}

// Reports an access to a debugger's watchpoints. An access with rights is made on behalf of the
// current instruction. One without, such as a script's write, comes between two instructions. It is
// "late": it counts as part of the earlier instruction, so that stepping back over that one undoes
// it.
static void tell_watch(struct machine *machine, uint64_t address, size_t size, unsigned right,
                       bool is_late) {
    struct watch *watch = machine->engine->watch;
    const struct watchpoint *point = watch ? watch_find(watch, address, size, right) : NULL;
    if (point)
        watch->touch(watch, point, is_late);
}

bool guest_read(struct machine *machine, uint64_t address, void *bytes, size_t size,
                unsigned rights) {
    bool is_allowed = guest_can_access(machine, address, size, rights);
    if (is_allowed)
        copy_out(machine, address, true, bytes, size);
    if (is_allowed && rights == RIGHT_READ)
        tell_watch(machine, address, size, RIGHT_READ, false);
    return is_allowed;
}

bool guest_write(struct machine *machine, uint64_t address, const void *bytes, size_t size,
                 unsigned rights) {
    bool is_allowed = guest_can_access(machine, address, size, rights);
    if (is_allowed) {
        copy_in(machine, address, true, bytes, size);
        tell_watch(machine, address, size, RIGHT_WRITE, !rights);
    }
    return is_allowed;
}

static bool is_in_ram(const struct machine *machine, uint64_t address, uint64_t size) {
    uint64_t ram_end = machine->engine->board->ram_end(machine);
    uint64_t end = address < DEVICE_GAP_END ? min64(ram_end, DEVICE_GAP_START) : ram_end;
    return address <= end && size <= end - address;
}

bool physical_read(struct machine *machine, uint64_t address, void *bytes, size_t size) {
    bool is_allowed = is_in_ram(machine, address, size);
    if (is_allowed)
        copy_out(machine, address, false, bytes, size);
    return is_allowed;
}

bool physical_write(struct machine *machine, uint64_t address, const void *bytes, size_t size) {
    bool is_allowed = is_in_ram(machine, address, size);
    if (is_allowed)
        copy_in(machine, address, false, bytes, size);
    return is_allowed;
}

int guest_read_string(struct machine *machine, uint64_t address, char *text, size_t capacity) {
    size_t size = span(machine, address, capacity, RIGHT_READ);
    copy_out(machine, address, true, (uint8_t *)text, size);
    tell_watch(machine, address, min64(size, strnlen(text, size) + 1), RIGHT_READ, false);
    if (memchr(text, 0, size))
        return 0;
    text[capacity - 1] = 0;
    return size < capacity ? -EFAULT : -ENAMETOOLONG;
}

size_t guest_fetch(struct machine *machine, uint64_t address,
                   uint8_t bytes[MAX_INSTRUCTION_BYTES]) {
    size_t size = span(machine, address, MAX_INSTRUCTION_BYTES, RIGHT_EXECUTE);
    guest_read(machine, address, bytes, size, RIGHT_EXECUTE);
    return size;
}

bool fail_unmapped(const struct machine *machine, const char *verb, uint64_t address, uint64_t size,
                   struct error *error) {
    return fail(error,
                "cannot %s %" PRIu64 " bytes at address 0x%" PRIx64
                ": guest memory is not mapped at 0x%" PRIx64,
                verb, size, address, address + span(machine, address, size, 0));
}
