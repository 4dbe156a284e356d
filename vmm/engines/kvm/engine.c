// Puts KVM behind the engine interface. It hides two things from the rest of the VMM: the page
// faults that only serve to fill its page tables, and the trap flag with which it single-steps.
#include "vmm/base/allocate.h"
#include "vmm/cpu/decode.h"
#include "vmm/engines/kvm/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

static struct kvm_engine *kvm_of(struct engine *engine) {
    return (struct kvm_engine *)engine;
}

static size_t ring_bytes(const struct kvm_device *device) {
    return device->ring_entries * sizeof(struct kvm_dirty_gfn);
}

static bool run_freely(struct kvm_engine *kvm, struct cpu *cpu, struct engine_exit *exit,
                       struct error *error) {
    for (;;) {
        if (!kvm_vcpu_run(kvm, cpu, exit, error))
            return false;
        if (exit->kind != EXIT_EXCEPTION || exit->vector != VECTOR_PAGE_FAULT ||
            !region_rights(regions_flags(kvm->engine.regions, exit->address)) ||
            kvm_paging_has_chunk(kvm, exit->address / CHUNK_BYTES))
            return true;
        if (!kvm_paging_add_chunk(kvm, exit->address / CHUNK_BYTES, error))
            return false;
    }
}

static uint8_t *byte_at(struct kvm_engine *kvm, uint64_t address, bool tracked) {
    return mirror_write(&kvm->mirror, address / PAGE_BYTES, tracked) + address % PAGE_BYTES;
}

static bool decode_at(struct kvm_engine *kvm, uint64_t address, struct decoded *decoded) {
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    size_t size = regions_span(kvm->engine.regions, address, sizeof bytes, RIGHT_EXECUTE);
    for (size_t i = 0; i < size; i++)
        bytes[i] =
            mirror_read(&kvm->mirror, (address + i) / PAGE_BYTES)[(address + i) % PAGE_BYTES];
    return decode_briefly(decoded, address, bytes, size);
}

// The trap flag stops after each iteration of a REP. A breakpoint behind the instruction is far
// faster, and invisible unless the string could include it.
static bool can_skip_repeats(const struct kvm_engine *kvm, const struct decoded *decoded,
                             const struct cpu *cpu) {
    uint64_t next = decoded_end(decoded),
             reach = (cpu->gpr[RCX] + 1) * (decoded->info.operand_width / 8);
    return decoded->info.attributes &
               (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE) &&
           cpu->gpr[RCX] < USER_ADDRESS_END && next - cpu->gpr[RSI] + reach > 2 * reach &&
           next - cpu->gpr[RDI] + reach > 2 * reach && next % PAGE_BYTES &&
           regions_flags(kvm->engine.regions, next) & RIGHT_EXECUTE;
}

static bool step_by_breakpoint(struct kvm_engine *kvm, struct cpu *cpu, uint64_t next,
                               struct engine_exit *exit, struct error *error) {
    uint8_t *byte = byte_at(kvm, next, false), original = *byte;
    *byte = OPCODE_INT3;
    bool ran = run_freely(kvm, cpu, exit, error);
    *byte = original;
    if (ran && exit->kind == EXIT_EXCEPTION && cpu->rip == next)
        exit->kind = EXIT_STEPPED;
    return ran;
}

static bool step(struct kvm_engine *kvm, struct cpu *cpu, struct engine_exit *exit,
                 struct error *error) {
    struct decoded decoded;
    bool valid = decode_at(kvm, cpu->rip, &decoded);
    if (cpu->rflags & FLAG_TF) // the guest's own, so the trap is the guest's too
        return run_freely(kvm, cpu, exit, error);
    if (valid && can_skip_repeats(kvm, &decoded, cpu))
        return step_by_breakpoint(kvm, cpu, decoded_end(&decoded), exit, error);
    cpu->rflags |= FLAG_TF;
    if (!run_freely(kvm, cpu, exit, error))
        return false;
    ZydisMnemonic done = ZYDIS_MNEMONIC_INVALID;
    if (valid && exit->kind == EXIT_EXCEPTION && exit->vector == VECTOR_DEBUG &&
        decoded.info.mnemonic != ZYDIS_MNEMONIC_INT1) {
        exit->kind = EXIT_STEPPED;
        done = decoded.info.mnemonic;
    }
    if (done != ZYDIS_MNEMONIC_POPF && done != ZYDIS_MNEMONIC_POPFQ && done != ZYDIS_MNEMONIC_IRETQ)
        cpu->rflags &= ~FLAG_TF;
    if (done == ZYDIS_MNEMONIC_PUSHF || done == ZYDIS_MNEMONIC_PUSHFQ)
        *byte_at(kvm, cpu->gpr[RSP] + 1, true) &= ~(FLAG_TF >> 8);
    if (exit->kind == EXIT_SYSCALL)
        cpu->gpr[R11] &= ~FLAG_TF;
    return true;
}

static bool run(struct engine *engine, struct cpu *cpu, uint64_t limit, struct engine_exit *exit,
                struct error *error) {
    kvm_fpu_acquire(kvm_of(engine), cpu);
    return (limit == 1 ? step : run_freely)(kvm_of(engine), cpu, exit, error);
}

static void release_cpu(struct engine *engine) {
    kvm_fpu_release(kvm_of(engine));
}

static const uint8_t *read_page(struct engine *engine, uint64_t page) {
    return mirror_read(&kvm_of(engine)->mirror, page);
}

static uint8_t *write_page(struct engine *engine, uint64_t page, bool tracked) {
    return mirror_write(&kvm_of(engine)->mirror, page, tracked);
}

static void discard(struct engine *engine, uint64_t first, uint64_t end) {
    mirror_discard(&kvm_of(engine)->mirror, first, end);
}

static void remap(struct engine *engine, uint64_t first, uint64_t end) {
    kvm_paging_remap(kvm_of(engine), first, end);
}

static store_id commit(struct engine *engine) {
    kvm_collect_dirty(kvm_of(engine));
    return mirror_commit(&kvm_of(engine)->mirror);
}

static void checkout(struct engine *engine, store_id root) {
    kvm_collect_dirty(kvm_of(engine));
    mirror_checkout(&kvm_of(engine)->mirror, root);
}

static void destroy(struct engine *engine) {
    struct kvm_engine *kvm = kvm_of(engine);
    if (kvm->ring)
        munmap(kvm->ring, ring_bytes(kvm->device));
    if (kvm->run)
        munmap(kvm->run, kvm->device->run_bytes);
    if (kvm->vcpu >= 0)
        close(kvm->vcpu);
    if (kvm->vm >= 0)
        close(kvm->vm);
    munmap(kvm->tables, TABLE_AREA_BYTES);
    mirror_free(&kvm->mirror);
    free(kvm->banks.items);
    free(kvm);
}

static const struct engine_operations operations = {
    .name = "kvm",
    .destroy = destroy,
    .run = run,
    .release_cpu = release_cpu,
    .read_page = read_page,
    .write_page = write_page,
    .discard = discard,
    .remap = remap,
    .commit = commit,
    .checkout = checkout,
};

static void *map_vcpu(const struct kvm_engine *kvm, size_t size, off_t offset) {
    void *area = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, kvm->vcpu, offset);
    return area == MAP_FAILED ? NULL : area;
}

static bool create_vm(struct kvm_engine *kvm, struct error *error) {
    const struct kvm_device *device = kvm->device;
    do
        kvm->vm = kvm_request(device->descriptor, KVM_CREATE_VM);
    while (kvm->vm < 0 && errno == EINTR);
    struct kvm_enable_cap ring = {.cap = KVM_CAP_DIRTY_LOG_RING, .args = {ring_bytes(device)}};
    if (kvm->vm >= 0 && (!device->ring_entries || ioctl(kvm->vm, KVM_ENABLE_CAP, &ring) == 0))
        kvm->vcpu = kvm_request(kvm->vm, KVM_CREATE_VCPU);
    if (kvm->vcpu < 0)
        return kvm_fail(error, "KVM cannot create a machine");
    kvm->run = map_vcpu(kvm, device->run_bytes, 0);
    if (device->ring_entries)
        kvm->ring = map_vcpu(kvm, ring_bytes(device), KVM_DIRTY_LOG_PAGE_OFFSET * PAGE_BYTES);
    if (!kvm->run || (device->ring_entries && !kvm->ring))
        return fail_errno(error, "cannot map KVM's view of the processor");
    return true;
}

struct engine *kvm_engine_create(const struct kvm_device *device, struct store *store,
                                 struct error *error) {
    struct kvm_engine *kvm = allocate(sizeof *kvm);
    *kvm = (struct kvm_engine){.engine.operations = &operations,
                               .device = device,
                               .vm = -1,
                               .vcpu = -1,
                               .tables = reserve(TABLE_AREA_BYTES),
                               .mirror.store = store};
    madvise(kvm->tables, TABLE_AREA_BYTES, MADV_NOHUGEPAGE);
    if (create_vm(kvm, error) && kvm_paging_start(kvm, error) && kvm_vcpu_start(kvm, error))
        return &kvm->engine;
    destroy(&kvm->engine);
    return NULL;
}
