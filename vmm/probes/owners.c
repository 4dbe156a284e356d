#include "vmm/probes/owners.h"

// These members of struct page have not moved since Linux 4.18, though their names have changed.
enum { PAGE_HEAD = 8, PAGE_MAPPING = 24, PAGE_TYPE_AND_COUNT = 48, SLAB_TYPE = 0xf5 };

enum { TOP_LEVEL = 3, LEVEL_BITS = 9, TABLE_ENTRIES = 1 << LEVEL_BITS, MOST_TABLES = 1 << 18 };

struct walk {
    struct kernel kernel;
    struct page_owner *owners;
    size_t count, tables;
    uint64_t task, top_table;
};

// Slabs have a type of their own since Linux 6.12, and count as other use before. The `mapping` of
// a page of a file is a struct address_space, which its inode points back to.
static enum page_use use_by_kernel(struct kernel kernel, uint64_t page) {
    const uint64_t own = PAGE_ARRAY + page * PAGE_STRUCT_BYTES,
                   link = kernel_load(kernel, own + PAGE_HEAD), head = link % 2 ? link - 1 : own,
                   word = kernel_load(kernel, head + PAGE_TYPE_AND_COUNT),
                   cache = kernel_load(kernel, head + PAGE_MAPPING);
    if ((uint32_t)word >> 24 == SLAB_TYPE)
        return USE_SLAB;
    if (word >> 32 == 0)
        return USE_FREE;
    return cache && kernel_word(kernel, kernel_load(kernel, cache), INODE_CACHE) == cache
               ? USE_PAGE_CACHE
               : USE_KERNEL;
}

// Returns the first entry for this page or a later one.
static struct page_owner *first_from(const struct walk *walk, uint64_t page) {
    return walk->owners +
           (page ? count_keys_up_to(walk->owners, walk->count, sizeof *walk->owners, page - 1) : 0);
}

static void claim(struct walk *walk, uint64_t first, uint64_t pages, uint64_t address,
                  bool has_written) {
    for (struct page_owner *owner = first_from(walk, first);
         owner < walk->owners + walk->count && owner->page < first + pages; owner++)
        if (has_written ? !owner->has_written : owner->use == USE_KERNEL)
            *owner = (struct page_owner){owner->page, USE_PROCESS, walk->task,
                                         address + (owner->page - first) * PAGE_BYTES, has_written};
}

static void walk_table(struct walk *walk, uint64_t page, unsigned level, uint64_t address) {
    uint64_t entries[TABLE_ENTRIES];
    if (++walk->tables > MOST_TABLES ||
        !physical_read(walk->kernel.machine, page * PAGE_BYTES, entries, sizeof entries))
        return;
    struct page_owner *owner = first_from(walk, page);
    if (owner < walk->owners + walk->count && owner->page == page)
        owner->use = USE_PAGE_TABLE;
    const uint64_t pages = UINT64_C(1) << level * LEVEL_BITS;
    for (size_t i = 0; i < (level == TOP_LEVEL ? TABLE_ENTRIES / 2 : TABLE_ENTRIES); i++) {
        const uint64_t below = (entries[i] & FRAME_MASK) / PAGE_BYTES,
                       start = address + i * pages * PAGE_BYTES;
        if (entries[i] & PAGE_PRESENT && (level == 0 || entries[i] & PAGE_LARGE))
            claim(walk, below & -pages, pages, start, entries[i] & PAGE_DIRTY);
        else if (entries[i] & PAGE_PRESENT)
            walk_table(walk, below, level - 1, start);
    }
}

// The threads of a process come one after another, and share their page tables.
static void walk_task(void *context, struct kernel kernel, uint64_t task) {
    struct walk *walk = context;
    const uint64_t top = kernel_word(kernel, kernel_word(kernel, task, TASK_MEMORY), MEMORY_TABLES);
    if (top == walk->top_table)
        return;
    walk->task = task;
    walk->top_table = top;
    walk_table(walk, (top - DIRECT_MAP) / PAGE_BYTES, TOP_LEVEL, 0);
}

void owners_find(struct kernel kernel, struct page_owner *owners, size_t count) {
    for (struct page_owner *owner = owners; owner < owners + count; owner++)
        *owner =
            (struct page_owner){.page = owner->page, .use = use_by_kernel(kernel, owner->page)};
    processes_visit_tasks(kernel, walk_task, &(struct walk){kernel, owners, count, 0, 0, 0});
}
