#include "vmm/probes/processes.h"

#include "vmm/guests/linux/guest.h"

#include <linux/magic.h>

enum { MOST_VISITS = 1 << 17, MOST_TREE_DEPTH = 12 };

// A machine from an older file has no layout in its state, so one is found and kept beside that.
bool processes_open(struct machine *machine, struct kernel *kernel) {
    if (!machine_is_linux(machine) || !machine_pc(machine)->is_booted)
        return false;
    *kernel = machine_kernel(machine);
    if (!machine_has(machine, PART_SOURCES)) {
        struct linux_local *local = machine->guest_local;
        if (!local->has_looked)
            layout_find(machine, &local->layout);
        local->has_looked = true;
        kernel->layout = &local->layout;
    }
    return kernel->layout->task_slot != 0;
}

static void visit_threads(struct kernel kernel, uint64_t leader, task_visitor *visit, void *context,
                          size_t *visits) {
    const uint64_t head =
        kernel_place(kernel, kernel_word(kernel, leader, TASK_SIGNALS), SIGNALS_THREADS);
    for (uint64_t link = kernel_load(kernel, head); link && link != head && ++*visits < MOST_VISITS;
         link = kernel_load(kernel, link)) {
        const uint64_t task = link - kernel.layout->offsets[TASK_THREAD_LIST];
        if (task_is_users(kernel, task) && kernel_word(kernel, task, TASK_MEMORY))
            visit(context, kernel, task);
    }
}

// The processes form a ring that starts at the idle task, which is the ancestor of all.
void processes_visit_tasks(struct kernel kernel, task_visitor *visit, void *context) {
    size_t visits = 0;
    uint64_t idle = task_running(kernel);
    while (kernel_number(kernel, idle, TASK_THREAD) && ++visits < MOST_VISITS)
        idle = kernel_word(kernel, idle, TASK_PARENT);
    for (uint64_t leader = idle, link; (link = kernel_word(kernel, leader, TASK_LIST));) {
        leader = link - kernel.layout->offsets[TASK_LIST];
        if (leader == idle || ++visits >= MOST_VISITS)
            return;
        visit_threads(kernel, leader, visit, context, &visits);
    }
}

struct mapping_walk {
    struct kernel kernel;
    mapping_visitor *visit;
    void *context;
    size_t visits;
};

static void visit_area(struct mapping_walk *walk, uint64_t area) {
    enum { AREA_READ = 1, AREA_WRITE = 2, AREA_EXECUTE = 4, AREA_SHARED = 0x80 };
    const struct kernel kernel = walk->kernel;
    const uint64_t flags = kernel_word(kernel, area, AREA_FLAGS);
    const struct mapping mapping = {
        .start = kernel_word(kernel, area, AREA_START),
        .end = kernel_word(kernel, area, AREA_END),
        .rights = (flags & AREA_READ ? RIGHT_READ : 0) | (flags & AREA_WRITE ? RIGHT_WRITE : 0) |
                  (flags & AREA_EXECUTE ? RIGHT_EXECUTE : 0),
        .is_shared = flags & AREA_SHARED,
        .flags = kernel_place(kernel, area, AREA_FLAGS),
        .file = kernel_word(kernel, area, AREA_FILE),
        .offset = kernel_word(kernel, area, AREA_FIRST_PAGE) * PAGE_BYTES,
    };
    if (mapping.start < mapping.end && mapping.end <= USER_ADDRESS_END + PAGE_BYTES)
        walk->visit(walk->context, kernel, &mapping);
}

// The mappings are in a maple tree (Linux's Documentation/core-api/maple_tree.rst). A pointer to a
// node has the node's type in its low byte. After the pointer to its parent, a node holds the last
// address that each of its slots covers, but for the last slot, which ends where the node does.
static void visit_node(struct mapping_walk *walk, uint64_t pointer, uint64_t last, int depth) {
    enum { LEAF = 1, WITH_GAPS = 3, RANGE_SLOTS = 16, GAP_SLOTS = 10 };
    struct machine *machine = walk->kernel.machine;
    const uint64_t node = pointer & ~UINT64_C(0xff), type = pointer >> 3 & 15,
                   count = type == WITH_GAPS ? GAP_SLOTS : RANGE_SLOTS,
                   slots = kernel_place(walk->kernel, node,
                                        type == WITH_GAPS ? TREE_GAP_SLOTS : TREE_RANGE_SLOTS);
    for (uint64_t i = 0; i < count && ++walk->visits < UINT64_C(4) * MOST_VISITS; i++) {
        const uint64_t pivot = i + 1 < count ? guest_word(machine, node + 8 * (i + 1)) : last,
                       slot = guest_word(machine, slots + 8 * i);
        if (slot > PAGE_BYTES && type == LEAF)
            visit_area(walk, slot);
        else if (slot > PAGE_BYTES && depth < MOST_TREE_DEPTH)
            visit_node(walk, slot, pivot ? pivot : last, depth + 1);
        if (pivot == last || (!pivot && i))
            return;
    }
}

void processes_visit_mappings(struct kernel kernel, uint64_t task, mapping_visitor *visit,
                              void *context) {
    const uint64_t tree =
                       kernel_place(kernel, kernel_word(kernel, task, TASK_MEMORY), MEMORY_AREAS),
                   root = kernel_word(kernel, tree, TREE_ROOT);
    if (root % 4 == 2)
        visit_node(&(struct mapping_walk){kernel, visit, context, 0}, root, UINT64_MAX, 0);
}

uint64_t processes_translate(struct kernel kernel, uint64_t task, uint64_t address,
                             bool *is_writable, uint64_t *entry_address) {
    enum { TOP_SHIFT = 39, PAGE_SHIFT = 12, LEVEL_BITS = 9 };
    uint64_t table = kernel_word(kernel, kernel_word(kernel, task, TASK_MEMORY), MEMORY_TABLES);
    *is_writable = true;
    for (unsigned shift = TOP_SHIFT; address < USER_ADDRESS_END; shift -= LEVEL_BITS) {
        *entry_address = table + 8 * ((address >> shift) % (1 << LEVEL_BITS));
        const uint64_t entry = kernel_load(kernel, *entry_address);
        const uint64_t size = UINT64_C(1) << shift;
        if (!(entry & PAGE_PRESENT))
            break;
        *is_writable &= (entry & PAGE_WRITABLE) != 0;
        table = DIRECT_MAP + (entry & FRAME_MASK);
        if (shift == PAGE_SHIFT || entry & PAGE_LARGE)
            return (table & -size) + address % size;
    }
    return 0;
}

// The kernel saves a task's registers at the top of its stack, as a struct pt_regs.
enum { SAVED_CALL = 15, SAVED_RIP = 16, SAVED_FLAGS = 18, SAVED_RSP = 19, SAVED_WORDS = 21 };

static uint64_t saved_registers(struct kernel kernel, uint64_t task) {
    return kernel_word(kernel, task, TASK_STACK) + kernel.layout->stack_bytes -
           SAVED_WORDS * sizeof(uint64_t);
}

int64_t processes_system_call(struct kernel kernel, uint64_t task) {
    return (int64_t)kernel_load(kernel,
                                saved_registers(kernel, task) + SAVED_CALL * sizeof(uint64_t));
}

void processes_registers(struct kernel kernel, uint64_t task, struct cpu *cpu) {
    static const uint8_t order[] = {R15, R14, R13, R12, RBP, RBX, R11, R10,
                                    R9,  R8,  RAX, RCX, RDX, RSI, RDI};
    const struct pc *pc = machine_pc(kernel.machine);
    if (task == task_running(kernel) && (pc->system.cs & 3) == 3) {
        *cpu = pc->cpu;
        return;
    }
    uint64_t saved[SAVED_WORDS] = {0};
    guest_read(kernel.machine, saved_registers(kernel, task), saved, sizeof saved, 0);
    *cpu = (struct cpu){.rip = saved[SAVED_RIP], .rflags = saved[SAVED_FLAGS]};
    for (size_t i = 0; i < sizeof order; i++)
        cpu->gpr[order[i]] = saved[i];
    cpu->gpr[RSP] = saved[SAVED_RSP];
}

static uint64_t cached_inode(struct kernel kernel, uint64_t file) {
    return kernel_load(kernel, kernel_word(kernel, file, FILE_CACHE)); // Its first member.
}

bool processes_is_host_file(struct kernel kernel, uint64_t file) {
    enum { FUSE_MAGIC = 0x65735546 };
    const uint64_t system = kernel_word(kernel, cached_inode(kernel, file), INODE_SYSTEM);
    return kernel_word(kernel, system, SYSTEM_MAGIC) == FUSE_MAGIC;
}

// The page cache is an XArray (Linux's Documentation/core-api/xarray.rst). An entry that ends in
// the bits 10 is a node, whose first byte is the shift of its index; or if it is small, it names
// the slot that has the first of several pages. Returns the address of a page's content, or 0.
static uint64_t find_cached_page(struct kernel kernel, uint64_t file, uint64_t index) {
    enum { SLOTS = 64 };
    const uint64_t array = kernel_place(kernel, kernel_word(kernel, file, FILE_CACHE), CACHE_PAGES);
    uint64_t entry = kernel_word(kernel, array, ARRAY_HEAD), within = index;
    if (entry % 4 != 2 && index)
        return 0;
    for (int depth = 0; entry % 4 == 2 && depth < MOST_TREE_DEPTH; depth++) {
        const uint64_t slots = kernel_place(kernel, entry - 2, ARRAY_SLOTS),
                       shift = kernel_load(kernel, entry - 2) % 64;
        uint64_t slot = within >> shift;
        entry = slot < SLOTS ? kernel_load(kernel, slots + 8 * slot) : 0;
        if (entry % 4 == 2 && entry / 4 < slot) {
            slot = entry / 4;
            entry = kernel_load(kernel, slots + 8 * slot);
        }
        within -= slot << shift;
    }
    if (entry < PAGE_ARRAY || entry % 4)
        return 0;
    return DIRECT_MAP + ((entry - PAGE_ARRAY) / PAGE_STRUCT_BYTES + within) * PAGE_BYTES;
}

void processes_read_cached(struct kernel kernel, uint64_t file, struct buffer *bytes) {
    const uint64_t size = min64(kernel_word(kernel, cached_inode(kernel, file), INODE_SIZE),
                                min64(machine_pc(kernel.machine)->memory_bytes, INT32_MAX));
    for (uint64_t done = 0; done < size; done += PAGE_BYTES) {
        uint8_t page[PAGE_BYTES] = {0};
        const uint64_t address = find_cached_page(kernel, file, done / PAGE_BYTES);
        if (address)
            guest_read(kernel.machine, address, page, sizeof page, 0);
        buffer_append(bytes, page, min64(size - done, sizeof page));
    }
}
