// This header is what the files of the kvm engine share.
//
// A program sees only virtual addresses, so the layout of guest-physical memory is private to the
// engine. The system pages come first, from address 0, and then the page tables. The frames of the
// mirror (memory/mirror.h) follow in order from 4 GiB.
#pragma once

#include "vmm/engines/kvm/kvm.h"
#include "vmm/memory/mirror.h"

#include <linux/kvm.h>

// The system pages hold the descriptor tables, the code and the stack of ring 0. They are mapped at
// the top of the address space, where ring 3 cannot reach them.
enum { SYSTEM_DESCRIPTORS, SYSTEM_STUBS, SYSTEM_STACK, SYSTEM_PAGES, ROOT_TABLE = SYSTEM_PAGES };
#define SYSTEM_ADDRESS UINT64_C(0xffffffffffe00000)

// The low memory is registered piece by piece: KVM's cost for a slot grows with its size.
enum { TABLE_SLOTS = 128, TABLE_SLOT_PAGES = 2048 };
#define TABLE_AREA_BYTES (PAGE_BYTES * TABLE_SLOTS * TABLE_SLOT_PAGES)
#define FRAMES_PHYSICAL (UINT64_C(4) << 30)

enum { XSAVE_COMPONENTS = 10 };

struct kvm_device {
    int descriptor;
    size_t run_bytes;
    uint32_t ring_entries; // 0 without a dirty ring
    uint64_t physical_bytes;
    struct kvm_cpuid2 *cpuid;
    uint32_t xsave_offsets[XSAVE_COMPONENTS]; // 0 for a component that guests cannot have
};

// One bank of the mirror, as a KVM memory slot.
struct bank {
    bool logged;      // if not, any page that was ever touched may be dirty
    uint64_t entries; // in the dirty ring since the last commit
};

struct kvm_engine {
    struct engine engine;
    const struct kvm_device *device;
    int vm, vcpu;
    struct kvm_run *run;
    struct kvm_sregs user_mode;
    struct cpu *fpu_owner;
    bool has_run;

    uint8_t *tables;
    size_t table_pages;

    struct mirror mirror;
    struct {
        struct bank *items;
        size_t count, capacity;
    } banks;
    bool tracking; // since the first commit or checkout that found memory in use
    struct kvm_dirty_gfn *ring;
    uint32_t ring_next;
};

// device.c: requests that the host may be unable to serve for a while.
// As ioctl, but tries for half a second while the answer is EAGAIN, EBUSY or ENOMEM.
int kvm_request(int descriptor, unsigned long request);
// As fail_errno, and adds what errno means when it comes from KVM.
bool kvm_fail(struct error *error, const char *what);

// paging.c: page tables that follow the regions.
bool kvm_paging_start(struct kvm_engine *kvm, struct error *error);
bool kvm_paging_has_chunk(const struct kvm_engine *kvm, uint64_t chunk);
bool kvm_paging_add_chunk(struct kvm_engine *kvm, uint64_t chunk, struct error *error);
void kvm_paging_remap(struct kvm_engine *kvm, uint64_t first, uint64_t end);

// dirty.c: the mirror's banks as slots, and which of their pages the guest wrote.
bool kvm_register_banks(struct kvm_engine *kvm, struct error *error);
void kvm_drain_full_ring(struct kvm_engine *kvm);
void kvm_collect_dirty(struct kvm_engine *kvm);

// vcpu.c: the processor, and its way in and out of ring 3.
bool kvm_vcpu_start(struct kvm_engine *kvm, struct error *error);
bool kvm_vcpu_run(struct kvm_engine *kvm, struct cpu *cpu, struct engine_exit *exit,
                  struct error *error);

// xsave.c: floating-point and vector registers.
void kvm_fpu_acquire(struct kvm_engine *kvm, struct cpu *cpu);
void kvm_fpu_release(struct kvm_engine *kvm);
