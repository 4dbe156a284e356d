// Finds out which pages the guest has written. KVM's dirty logging costs a fault for each page, so
// a bank of the mirror goes without it until the machine's first snapshot or hash, and again while
// the guest rewrites more pages than the dirty ring can hold. Without the log, every page that the
// host has ever backed counts as dirty.
#include "vmm/base/allocate.h"
#include "vmm/engines/kvm/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { RING_ENTRY_DIRTY = 1, RING_ENTRY_COLLECTED = 2 };

// Present or swapped out: Documentation/admin-guide/mm/pagemap.rst.
#define PAGEMAP_BACKED (UINT64_C(3) << 62)

static bool set_slot(struct kvm_engine *kvm, size_t bank, bool logged) {
    struct kvm_userspace_memory_region region = {
        .slot = TABLE_SLOTS + bank,
        .flags = logged ? KVM_MEM_LOG_DIRTY_PAGES : 0,
        .guest_phys_addr = FRAMES_PHYSICAL + bank * BANK_BYTES,
        .memory_size = BANK_BYTES,
        .userspace_addr = (uintptr_t)kvm->mirror.frames.items[bank * BANK_FRAMES].bytes,
    };
    return ioctl(kvm->vm, KVM_SET_USER_MEMORY_REGION, &region) == 0;
}

static void set_logging(struct kvm_engine *kvm, size_t bank, bool logged) {
    if (!set_slot(kvm, bank, logged))
        fatal_errno("KVM cannot switch dirty logging");
    kvm->banks.items[bank].logged = logged;
}

bool kvm_register_banks(struct kvm_engine *kvm, struct error *error) {
    for (size_t bank; (bank = kvm->banks.count) * BANK_FRAMES < kvm->mirror.frames.count;) {
        if (FRAMES_PHYSICAL + (bank + 1) * BANK_BYTES > kvm->device->physical_bytes)
            return fail(error, "the guest touches more memory than this host's CPU can address");
        if (!set_slot(kvm, bank, kvm->tracking))
            return fail_errno(error, "KVM refuses more than %zu MiB of guest memory",
                              bank * (BANK_BYTES >> 20));
        APPEND(kvm->banks, (struct bank){.logged = kvm->tracking});
    }
    return true;
}

static void mark(struct kvm_engine *kvm, size_t bank, size_t page_in_bank) {
    mirror_mark_dirty(&kvm->mirror, bank * BANK_FRAMES + page_in_bank / CHUNK_PAGES,
                      page_in_bank % CHUNK_PAGES);
}

// A signal ends a reset early, and KVM may then count pages as reset that it has not protected
// again. Those would change unseen, so signals wait.
static void reset_ring(struct kvm_engine *kvm, int64_t entries) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    while (entries > 0) {
        int reset = ioctl(kvm->vm, KVM_RESET_DIRTY_RINGS, 0);
        if (reset < 0 && errno != EINTR)
            fatal_errno("KVM cannot reset its dirty ring");
        entries -= reset > 0 ? reset : 0;
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void drain_ring(struct kvm_engine *kvm) {
    uint32_t start = kvm->ring_next;
    for (;; kvm->ring_next++) {
        struct kvm_dirty_gfn *entry = &kvm->ring[kvm->ring_next % kvm->device->ring_entries];
        if (__atomic_load_n(&entry->flags, __ATOMIC_ACQUIRE) != RING_ENTRY_DIRTY)
            break;
        mark(kvm, entry->slot - TABLE_SLOTS, entry->offset);
        kvm->banks.items[entry->slot - TABLE_SLOTS].entries++;
        __atomic_store_n(&entry->flags, RING_ENTRY_COLLECTED, __ATOMIC_RELEASE);
    }
    if (kvm->ring_next != start)
        reset_ring(kvm, kvm->ring_next - start);
}

void kvm_drain_full_ring(struct kvm_engine *kvm) {
    drain_ring(kvm);
    for (size_t bank = 0; bank < kvm->banks.count; bank++)
        if (kvm->banks.items[bank].logged && kvm->banks.items[bank].entries > BANK_PAGES &&
            !kvm->engine.has_untracked_writes)
            set_logging(kvm, bank, false);
}

static void read_bitmap(struct kvm_engine *kvm, size_t bank) {
    uint64_t bitmap[BANK_PAGES / 64] = {0};
    struct kvm_dirty_log log = {.slot = TABLE_SLOTS + bank, .dirty_bitmap = bitmap};
    if (ioctl(kvm->vm, KVM_GET_DIRTY_LOG, &log))
        fatal_errno("KVM cannot read its dirty bitmap");
    for (size_t word = 0; word < COUNT_OF(bitmap); word++)
        for (uint64_t bits = bitmap[word]; bits; bits &= bits - 1)
            mark(kvm, bank, word * 64 + __builtin_ctzll(bits));
}

static void mark_backed_pages(struct kvm_engine *kvm, size_t bank) {
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    size_t end = min64((bank + 1) * BANK_FRAMES, kvm->mirror.frames.count);
    for (size_t frame = bank * BANK_FRAMES; frame < end; frame++) {
        uint64_t entries[CHUNK_PAGES];
        off_t position = (off_t)((uintptr_t)kvm->mirror.frames.items[frame].bytes / PAGE_BYTES *
                                 sizeof *entries);
        bool known = pread(pagemap, entries, sizeof entries, position) == sizeof entries;
        for (size_t offset = 0; offset < CHUNK_PAGES; offset++)
            if (!known || entries[offset] & PAGEMAP_BACKED)
                mirror_mark_dirty(&kvm->mirror, frame, offset);
    }
    if (pagemap >= 0)
        close(pagemap);
}

void kvm_collect_dirty(struct kvm_engine *kvm) {
    if (kvm->ring)
        drain_ring(kvm);
    for (size_t bank = 0; bank < kvm->banks.count; bank++) {
        kvm->tracking = true;
        kvm->banks.items[bank].entries = 0;
        if (!kvm->banks.items[bank].logged) {
            mark_backed_pages(kvm, bank);
            set_logging(kvm, bank, true);
        } else if (!kvm->ring) {
            read_bitmap(kvm, bank);
        }
    }
}
