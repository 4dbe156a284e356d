// The page tables are a cache of the regions, filled a chunk at a time when the guest faults. The
// guest cannot read them, so how far they are filled is no part of its state.
//
// Tables are only ever added, and only last-level entries ever change. That is what makes host-side
// edits safe under shadow paging, where KVM does not notice them: see forget_translations().
#include "vmm/engines/kvm/internal.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

enum { TABLE_ENTRIES = 512 };

// Set in advance, so that the CPU never writes a table.
enum { PAGE_USED = PAGE_ACCESSED | PAGE_DIRTY };

// Regions up to this size are expected to be used densely.
#define DENSE_REGION_BYTES (UINT64_C(1) << 30)

static uint64_t *table_at(const struct kvm_engine *kvm, uint64_t physical) {
    return (uint64_t *)(kvm->tables + page_floor(physical));
}

static bool register_table_slot(struct kvm_engine *kvm, size_t slot, struct error *error) {
    const uint64_t size = TABLE_SLOT_PAGES * PAGE_BYTES;
    if (slot == TABLE_SLOTS)
        return fail(error,
                    "the guest touches more of its address space than the kvm engine can map");
    struct kvm_userspace_memory_region region = {.slot = slot,
                                                 .guest_phys_addr = slot * size,
                                                 .memory_size = size,
                                                 .userspace_addr =
                                                     (uintptr_t)kvm->tables + slot * size};
    if (ioctl(kvm->vm, KVM_SET_USER_MEMORY_REGION, &region))
        return fail_errno(error, "KVM refuses memory for page tables");
    return true;
}

static uint64_t *entry_for(uint64_t *table, uint64_t chunk, int level) {
    return &table[chunk >> (9 * level) & (TABLE_ENTRIES - 1)];
}

static uint64_t *find_table(const struct kvm_engine *kvm, uint64_t chunk) {
    uint64_t *table = table_at(kvm, ROOT_TABLE * PAGE_BYTES);
    for (int level = 2; level >= 0 && table; level--) {
        uint64_t entry = *entry_for(table, chunk, level);
        table = entry ? table_at(kvm, entry) : NULL;
    }
    return table;
}

static uint64_t *make_table(struct kvm_engine *kvm, uint64_t chunk, struct error *error) {
    uint64_t *table = table_at(kvm, ROOT_TABLE * PAGE_BYTES);
    for (int level = 2; level >= 0; level--) {
        uint64_t *entry = entry_for(table, chunk, level);
        if (!*entry) {
            if (kvm->table_pages % TABLE_SLOT_PAGES == 0 &&
                !register_table_slot(kvm, kvm->table_pages / TABLE_SLOT_PAGES, error))
                return NULL;
            *entry = kvm->table_pages++ * PAGE_BYTES | PAGE_PRESENT | PAGE_WRITABLE | PAGE_USER |
                     PAGE_USED;
        }
        table = table_at(kvm, *entry);
    }
    return table;
}

bool kvm_paging_start(struct kvm_engine *kvm, struct error *error) {
    kvm->table_pages = ROOT_TABLE + 1;
    uint64_t *table = make_table(kvm, SYSTEM_ADDRESS / CHUNK_BYTES, error);
    for (uint64_t page = 0; page < SYSTEM_PAGES; page++)
        table[page] = page * PAGE_BYTES | PAGE_PRESENT | PAGE_WRITABLE | PAGE_USED;
    return register_table_slot(kvm, 0, error);
}

static uint64_t page_entry(size_t frame, size_t offset, unsigned rights) {
    if (!rights)
        return 0;
    return (FRAMES_PHYSICAL + frame * CHUNK_BYTES + offset * PAGE_BYTES) | PAGE_PRESENT |
           PAGE_USER | PAGE_USED | (rights & RIGHT_WRITE ? PAGE_WRITABLE : 0) |
           (rights & RIGHT_EXECUTE ? 0 : PAGE_NO_EXECUTE);
}

// KVM has no call that flushes a guest's TLB or shadow tables. But it must drop every translation
// to host memory whose protection changes, whichever kind of paging it uses.
static void forget_translations(uint8_t *bytes, size_t size) {
    if (mprotect(bytes, size, PROT_NONE) || mprotect(bytes, size, PROT_READ | PROT_WRITE))
        fatal_errno("cannot change the protection of guest memory");
}

static void update_entries(void *context, size_t frame, size_t first, size_t end) {
    struct kvm_engine *kvm = context;
    const struct frame *mapped = &kvm->mirror.frames.items[frame];
    uint64_t *table = find_table(kvm, mapped->chunk);
    size_t stale_first = end, stale_end = first;
    for (size_t offset = first; table && offset < end; offset++) {
        uint64_t page = mapped->chunk * CHUNK_PAGES + offset;
        uint64_t flags = regions_flags(kvm->engine.regions, page * PAGE_BYTES);
        uint64_t entry = page_entry(frame, offset, engine_rights(&kvm->engine, page, flags));
        if (table[offset] && table[offset] != entry) {
            stale_first = min64(stale_first, offset);
            stale_end = offset + 1;
        }
        table[offset] = entry;
    }
    if (stale_first < stale_end)
        forget_translations(mapped->bytes + stale_first * PAGE_BYTES,
                            (stale_end - stale_first) * PAGE_BYTES);
}

bool kvm_paging_has_chunk(const struct kvm_engine *kvm, uint64_t chunk) {
    return find_table(kvm, chunk) != NULL;
}

// A huge host page lets KVM map several guest pages on each fault, unless it is logging writes.
static bool expect_dense_use(const struct kvm_engine *kvm, uint64_t chunk) {
    const struct region *region = regions_from(kvm->engine.regions, chunk * CHUNK_BYTES);
    return !kvm->tracking && region && region->start <= chunk * CHUNK_BYTES &&
           (chunk + 1) * CHUNK_BYTES <= region->end &&
           (region->flags & (RIGHT_WRITE | REGION_STACK)) == RIGHT_WRITE &&
           region->end - region->start <= DENSE_REGION_BYTES;
}

bool kvm_paging_add_chunk(struct kvm_engine *kvm, uint64_t chunk, struct error *error) {
    size_t frame = mirror_fill(&kvm->mirror, chunk, expect_dense_use(kvm, chunk));
    if (!kvm_register_banks(kvm, error) || !make_table(kvm, chunk, error))
        return false;
    update_entries(kvm, frame, 0, CHUNK_PAGES);
    return true;
}

void kvm_paging_remap(struct kvm_engine *kvm, uint64_t first, uint64_t end) {
    mirror_each_frame(&kvm->mirror, first, end, update_entries, kvm);
}
