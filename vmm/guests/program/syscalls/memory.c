// The calls that change the address space. A new mapping takes the lowest free range, so that it
// has room to grow.
#include "vmm/guests/program/loader.h"
#include "vmm/guests/program/mappings.h"
#include "vmm/guests/program/syscalls/calls.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define LOWEST_ADDRESS UINT64_C(0x10000)
#define MAPPINGS_START UINT64_C(0x700000000000)
#define MAPPINGS_END (USER_ADDRESS_END - 16 * MAIN_STACK_BYTES)

#define KNOWN_MAP_FLAGS \
    (MAP_SHARED | MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS | MAP_32BIT | MAP_DENYWRITE | \
     MAP_EXECUTABLE | MAP_NORESERVE | MAP_POPULATE | MAP_STACK | MAP_FIXED_NOREPLACE)

enum { HEAP_FLAGS = REGION_MAPPED | RIGHT_READ | RIGHT_WRITE };

// The end of a range of whole pages, or 0 if there can be no such range.
static uint64_t range_end(uint64_t start, uint64_t size) {
    bool fits = start % PAGE_BYTES == 0 && start <= USER_ADDRESS_END && size &&
                size <= USER_ADDRESS_END - start;
    return fits ? page_ceiling(start + size) : 0;
}

static bool grow_in_place(struct call *call, uint64_t start, uint64_t end, uint64_t flags) {
    if (!regions_are_free(&call->process->regions, start, end) ||
        !mappings_allow(call->machine, start, end, flags))
        return false;
    mappings_replace(call->machine, start, end, flags);
    return true;
}

static int64_t unmap(struct call *call, uint64_t start, uint64_t end) {
    start = max64(start, PAGE_BYTES);
    if (!mappings_allow(call->machine, start, end, 0))
        return -ENOMEM;
    if (start < end)
        mappings_replace(call->machine, start, end, 0);
    return 0;
}

int64_t sys_brk(struct call *call) {
    struct process *process = call->process;
    uint64_t wanted = call->argument[0], old_end = page_ceiling(process->break_end),
             new_end = page_ceiling(wanted);
    if (wanted >= process->break_start && wanted <= MAPPINGS_END &&
        (new_end > old_end ? grow_in_place(call, old_end, new_end, HEAP_FLAGS)
                           : unmap(call, new_end, old_end) == 0))
        process->break_end = wanted;
    return (int64_t)process->break_end;
}

static uint64_t mappings_start(const struct call *call) {
    return MAPPINGS_START + page_floor(call->process->mappings_gap);
}

// Returns an address, or a negative errno.
static int64_t choose_address(const struct call *call, uint64_t hint, uint64_t size,
                              uint64_t options) {
    const struct regions *regions = &call->process->regions;
    bool is_usable = hint >= LOWEST_ADDRESS && range_end(hint, size);
    if (options & (MAP_FIXED | MAP_FIXED_NOREPLACE) && !is_usable)
        return hint % PAGE_BYTES ? -EINVAL : hint < LOWEST_ADDRESS ? -EPERM : -ENOMEM;
    if (is_usable && (options & MAP_FIXED || regions_are_free(regions, hint, hint + size)))
        return (int64_t)hint;
    if (options & MAP_FIXED_NOREPLACE)
        return -EEXIST;
    uint64_t address = options & MAP_32BIT
                           ? regions_find_free(regions, UINT64_C(1) << 30, UINT64_C(1) << 31, size)
                           : regions_find_free(regions, mappings_start(call), MAPPINGS_END, size);
    return address ? (int64_t)address : -ENOMEM;
}

// Finds the file that a mapping starts with, and leaves `content` alone if it starts with zeros.
// Returns 0 or a negative errno.
static int64_t find_content(struct call *call, const struct descriptor **content) {
    if (call->argument[3] & MAP_ANONYMOUS)
        return 0;
    const struct descriptor *descriptor = call_descriptor(call, call->argument[4]);
    if (!descriptor)
        return -EBADF;
    if (descriptor->node == NODE_ZERO)
        return 0;
    if (!S_ISREG(call_file(call, descriptor).mode))
        return -ENODEV;
    *content = descriptor;
    call_covers(call,
                call->argument[5] + call->argument[1] <=
                    page_ceiling(call_file(call, descriptor).size),
                "beyond the end of a file");
    return call->argument[3] & MAP_SHARED && call->argument[2] & PROT_WRITE ? -EACCES : 0;
}

int64_t sys_mmap(struct call *call) {
    uint64_t size = range_end(0, call->argument[1]), options = call->argument[3],
             offset = call->argument[5];
    if (!call->argument[1] || offset % PAGE_BYTES || !(options & (MAP_PRIVATE | MAP_SHARED)))
        return -EINVAL;
    call_covers(call, !(options & ~KNOWN_MAP_FLAGS) && !(call->argument[2] & ~RIGHTS_ALL),
                "with such flags");
    call_covers(call, !(options & MAP_SHARED && call->argument[2] & PROT_WRITE),
                "for shared memory");
    const struct descriptor *content = NULL;
    int64_t problem = size ? find_content(call, &content) : -ENOMEM;
    int64_t address = problem ? problem : choose_address(call, call->argument[0], size, options);
    if (address < 0)
        return address;
    uint64_t flags = REGION_MAPPED | (call->argument[2] & RIGHTS_ALL) |
                     (options & MAP_STACK ? REGION_STACK : 0) | (content ? REGION_FILE : 0) |
                     (options & MAP_SHARED && call_is_exact(call) ? REGION_SHARED : 0);
    // Linux would count neither of these against its memory.
    const bool is_free = options & MAP_NORESERVE || !(flags & RIGHT_WRITE);
    if (is_free && call_is_exact(call) &&
        !mappings_have_room(call->process, address, address + size, flags))
        return call_unsupported(call, "to reserve more than its memory");
    if (!mappings_allow(call->machine, address, address + size, flags))
        return -ENOMEM;
    mappings_replace(call->machine, address, address + size, flags);
    uint8_t page[PAGE_BYTES];
    for (uint64_t done = 0, part;
         content && done < size &&
         (part = call_read_file(call, content->node, offset + done, page, sizeof page));
         done += part)
        guest_write(call->machine, address + done, page, part, 0);
    return address;
}

int64_t sys_munmap(struct call *call) {
    uint64_t end = range_end(call->argument[0], call->argument[1]);
    return end ? unmap(call, call->argument[0], end) : -EINVAL;
}

// Checks that a call's first two arguments name mapped pages. Returns their end, or a negative
// errno.
static int64_t mapped_range_end(const struct call *call) {
    uint64_t start = call->argument[0],
             end = call->argument[1] ? range_end(start, call->argument[1]) : start;
    if (start % PAGE_BYTES)
        return -EINVAL;
    return end && end <= USER_ADDRESS_END && guest_can_access(call->machine, start, end - start, 0)
               ? (int64_t)end
               : -ENOMEM;
}

// The part of a mapped range that lies in one region.
static struct region first_part(const struct call *call, uint64_t start, uint64_t end) {
    const struct region *region = regions_from(&call->process->regions, start);
    return (struct region){start, min64(region->end, end), region->flags};
}

int64_t sys_mprotect(struct call *call) {
    int64_t end = mapped_range_end(call);
    uint64_t rights = call->argument[2] & RIGHTS_ALL,
             lost = RIGHTS_ALL | (rights & RIGHT_WRITE ? REGION_SCANNED : 0);
    call_covers(call, rights == (uint32_t)call->argument[2], "with such flags");
    for (struct region part = {.end = call->argument[0]}; end > 0 && part.end < (uint64_t)end;) {
        part = first_part(call, part.end, end);
        call_covers(call, !(part.flags & REGION_SHARED && rights & RIGHT_WRITE),
                    "for shared memory");
        if (!mappings_allow(call->machine, part.start, part.end, (part.flags & ~lost) | rights))
            return -ENOMEM;
        mappings_protect(call->machine, part.start, part.end, (part.flags & ~lost) | rights);
    }
    return end < 0 ? end : 0;
}

// Of the advice that Linux 6.1 knows, these kinds have no effect that a single process could see.
static bool can_be_ignored(uint32_t advice) {
    return advice <= MADV_WILLNEED || advice == MADV_FREE || advice == MADV_DONTFORK ||
           advice == MADV_DOFORK || (advice >= MADV_HUGEPAGE && advice <= MADV_DODUMP);
}

// Anonymous memory must read as zero after MADV_DONTNEED. Advice that is newer than the kernel must
// fail: glibc asks for guard pages so, and makes them itself only if it is refused.
int64_t sys_madvise(struct call *call) {
    enum { LAST_ADVICE = 25 };
    const uint32_t advice = call->argument[2];
    if (call_is_exact(call) && advice > LAST_ADVICE && advice != MADV_HWPOISON)
        return -EINVAL;
    call_covers(call, advice == MADV_DONTNEED || can_be_ignored(advice), "with such advice");
    int64_t end = mapped_range_end(call);
    struct engine *engine = call->machine->engine;
    for (struct region part = {.end = call->argument[0]}; end > 0 && part.end < (uint64_t)end;) {
        part = first_part(call, part.end, end);
        if (advice == MADV_DONTNEED &&
            call_covers(call, !(part.flags & REGION_FILE), "to drop a file's pages"))
            engine->operations->discard(engine, part.start / PAGE_BYTES, part.end / PAGE_BYTES);
    }
    return end < 0 ? end : 0;
}

static int64_t move_mapping(struct call *call, struct region old, uint64_t size) {
    struct machine *machine = call->machine;
    struct regions *regions = &call->process->regions;
    uint64_t kept = old.end - old.start,
             address = regions_find_free(regions, mappings_start(call), MAPPINGS_END, size);
    if (!address || regions->count + 4 > MAX_REGIONS ||
        !mappings_allow(machine, address + kept, address + size, old.flags))
        return -ENOMEM;
    mappings_replace(machine, address, address + size, old.flags);
    for (uint64_t offset = 0; offset < kept; offset += PAGE_BYTES) {
        uint8_t page[PAGE_BYTES];
        guest_read(machine, old.start + offset, page, sizeof page, 0);
        if (!bytes_are_zero(page, sizeof page))
            guest_write(machine, address + offset, page, sizeof page, 0);
    }
    mappings_replace(machine, old.start, old.end, 0);
    return (int64_t)address;
}

int64_t sys_mremap(struct call *call) {
    uint64_t start = call->argument[0], size = range_end(0, call->argument[2]);
    int64_t end = mapped_range_end(call);
    if (call->argument[3] & ~(uint64_t)MREMAP_MAYMOVE)
        return call_unsupported(call, "with a fixed address");
    if (end == -EINVAL || !size || !call->argument[1])
        return -EINVAL;
    if (end < 0 || first_part(call, start, end).end != (uint64_t)end)
        return -EFAULT;
    struct region old = first_part(call, start, end);
    if (start + size <= old.end)
        return unmap(call, start + size, old.end) ? -ENOMEM : (int64_t)start;
    call_covers(call, !(old.flags & REGION_FILE), "to map more of a file");
    if (range_end(start, size) && grow_in_place(call, old.end, start + size, old.flags))
        return (int64_t)start;
    return call->argument[3] & MREMAP_MAYMOVE ? move_mapping(call, old, size) : -ENOMEM;
}
