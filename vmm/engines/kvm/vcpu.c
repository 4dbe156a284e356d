// Sets up the virtual CPU and runs it. The only code in ring 0 is one HLT for each exception and
// one for SYSCALL, because some hosts emulate ring 0 slowly and incompletely. The VMM returns to
// ring 3 by setting the registers. Unlike port I/O, HLT leaves nothing half done inside KVM, so
// every exit is a safe point for a snapshot.
#include "vmm/base/allocate.h"
#include "vmm/cpu/decode.h"
#include "vmm/cpu/model.h"
#include "vmm/engines/kvm/internal.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>

enum {
    OPCODE_HLT = 0xf4,
    TASK = 0x40,
    SYSCALL_STUB = EXCEPTION_VECTORS,
    TASK_BYTES = 104,
    USER_FLAGS = FLAGS_STATUS | FLAG_TF | FLAG_DF | FLAG_NT | FLAG_AC | FLAG_ID,
};

#define STUBS_ADDRESS (SYSTEM_ADDRESS + SYSTEM_STUBS * PAGE_BYTES)

struct descriptors {
    uint64_t global[16];
    uint64_t interrupts[EXCEPTION_VECTORS][2];
    uint32_t task[TASK_BYTES / 4];
};

// What the CPU pushes at the top of the system stack; only some exceptions have an error code.
struct exception_frame {
    uint64_t error_code, rip, cs, rflags, rsp, ss;
};

static void write_system_pages(struct kvm_engine *kvm) {
    struct descriptors *descriptors =
        (struct descriptors *)(kvm->tables + SYSTEM_DESCRIPTORS * PAGE_BYTES);
    descriptors->global[KERNEL_CODE / 8] = KERNEL_CODE_DESCRIPTOR;
    descriptors->global[KERNEL_DATA / 8] = KERNEL_DATA_DESCRIPTOR;
    descriptors->global[USER_DATA / 8] = USER_DATA_DESCRIPTOR;
    descriptors->global[USER_CODE / 8] = USER_CODE_DESCRIPTOR;
    for (unsigned vector = 0; vector < EXCEPTION_VECTORS; vector++) {
        uint64_t stub = STUBS_ADDRESS + vector,
                 type = vector == VECTOR_BREAKPOINT ? 0xee00 : 0x8e00;
        descriptors->interrupts[vector][0] =
            (stub & 0xffff) | KERNEL_CODE << 16 | type << 32 | (stub >> 16) << 48;
        descriptors->interrupts[vector][1] = stub >> 32;
    }
    uint64_t stack_top = SYSTEM_ADDRESS + (SYSTEM_STACK + 1) * PAGE_BYTES;
    memcpy(&descriptors->task[1], &stack_top, sizeof stack_top);
    descriptors->task[TASK_BYTES / 4 - 1] = TASK_BYTES << 16; // no I/O permissions
    memset(kvm->tables + SYSTEM_STUBS * PAGE_BYTES, OPCODE_HLT, SYSCALL_STUB + 1);
}

static struct kvm_segment data_segment(uint16_t selector, uint64_t base) {
    bool usable = selector > 3;
    return (struct kvm_segment){.base = base,
                                .limit = UINT32_MAX,
                                .selector = selector,
                                .type = 3,
                                .present = usable,
                                .dpl = 3,
                                .db = 1,
                                .s = 1,
                                .g = 1,
                                .unusable = !usable};
}

static void describe_user_mode(struct kvm_sregs *mode) {
    mode->cr0 = CR0_PE | CR0_MP | CR0_ET | CR0_NE | CR0_WP | CR0_PG;
    mode->cr3 = ROOT_TABLE * PAGE_BYTES;
    mode->cr4 = CR4_TSD | CR4_PAE | CR4_OSFXSR | CR4_OSXMMEXCPT;
    mode->efer = EFER_SCE | EFER_LME | EFER_LMA | EFER_NXE;
    mode->gdt = (struct kvm_dtable){.base = SYSTEM_ADDRESS,
                                    .limit = offsetof(struct descriptors, interrupts) - 1};
    mode->idt =
        (struct kvm_dtable){.base = SYSTEM_ADDRESS + offsetof(struct descriptors, interrupts),
                            .limit = EXCEPTION_VECTORS * 16 - 1};
    mode->tr = (struct kvm_segment){.base = SYSTEM_ADDRESS + offsetof(struct descriptors, task),
                                    .limit = TASK_BYTES - 1,
                                    .selector = TASK,
                                    .type = 11,
                                    .present = 1};
    mode->ldt = (struct kvm_segment){.unusable = 1};
    mode->cs = (struct kvm_segment){.limit = UINT32_MAX,
                                    .selector = USER_CODE,
                                    .type = 11,
                                    .present = 1,
                                    .dpl = 3,
                                    .s = 1,
                                    .l = 1,
                                    .g = 1};
    mode->ss = data_segment(USER_DATA, 0);
}

static bool enable_syscall(struct kvm_engine *kvm) {
    const struct kvm_msr_entry entries[] = {
        {.index = MSR_STAR, .data = (uint64_t)(USER_CODE - 16) << 48 | (uint64_t)KERNEL_CODE << 32},
        {.index = MSR_LSTAR, .data = STUBS_ADDRESS + SYSCALL_STUB},
        {.index = MSR_FLAGS_MASK, .data = FLAG_TF | FLAG_IF | FLAG_DF | FLAG_NT | FLAG_AC},
    };
    union {
        struct kvm_msrs list;
        uint8_t bytes[sizeof(struct kvm_msrs) + sizeof entries];
    } msrs = {.list.nmsrs = COUNT_OF(entries)};
    memcpy(msrs.bytes + sizeof msrs.list, entries, sizeof entries);
    return ioctl(kvm->vcpu, KVM_SET_MSRS, &msrs) == (int)msrs.list.nmsrs;
}

bool kvm_vcpu_start(struct kvm_engine *kvm, struct error *error) {
    write_system_pages(kvm);
    if (ioctl(kvm->vcpu, KVM_SET_CPUID2, kvm->device->cpuid) ||
        ioctl(kvm->vcpu, KVM_GET_SREGS, &kvm->user_mode) || !enable_syscall(kvm))
        return fail_errno(error, "KVM cannot set up a 64-bit processor");
    describe_user_mode(&kvm->user_mode);
    kvm->run->kvm_valid_regs = KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS;
    return true;
}

static void load_registers(struct kvm_engine *kvm, const struct cpu *cpu) {
    const uint64_t *gpr = cpu->gpr;
    kvm->run->s.regs.regs = (struct kvm_regs){
        gpr[RAX], gpr[RBX], gpr[RCX], gpr[RDX], gpr[RSI], gpr[RDI], gpr[RSP], gpr[RBP], gpr[R8],
        gpr[R9],  gpr[R10], gpr[R11], gpr[R12], gpr[R13], gpr[R14], gpr[R15], cpu->rip, cpu->rflags,
    };
    struct kvm_sregs *mode = &kvm->run->s.regs.sregs;
    *mode = kvm->user_mode;
    mode->ds = data_segment(cpu->ds, 0);
    mode->es = data_segment(cpu->es, 0);
    mode->fs = data_segment(cpu->fs, cpu->fs_base);
    mode->gs = data_segment(cpu->gs, cpu->gs_base);
    kvm->run->kvm_dirty_regs = KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS;
}

static void store_registers(const struct kvm_engine *kvm, struct cpu *cpu) {
    const struct kvm_regs *now = &kvm->run->s.regs.regs;
    const uint64_t gpr[GPR_COUNT] = {now->rax, now->rcx, now->rdx, now->rbx, now->rsp, now->rbp,
                                     now->rsi, now->rdi, now->r8,  now->r9,  now->r10, now->r11,
                                     now->r12, now->r13, now->r14, now->r15};
    memcpy(cpu->gpr, gpr, sizeof gpr);
    cpu->rip = now->rip;
    const struct kvm_sregs *mode = &kvm->run->s.regs.sregs;
    cpu->ds = mode->ds.selector;
    cpu->es = mode->es.selector;
    cpu->fs = mode->fs.selector;
    cpu->gs = mode->gs.selector;
    cpu->fs_base = mode->fs.base;
    cpu->gs_base = mode->gs.base;
}

// RF is dropped: a fault sets it in the frame, and the engine's own faults must not show.
static uint64_t user_flags(uint64_t flags) {
    return (flags & USER_FLAGS) | FLAG_FIXED | FLAG_IF;
}

static void read_exit(struct kvm_engine *kvm, struct cpu *cpu, struct engine_exit *exit) {
    const struct exception_frame *frame =
        (const struct exception_frame *)(kvm->tables + (SYSTEM_STACK + 1) * PAGE_BYTES) - 1;
    store_registers(kvm, cpu);
    unsigned stub = cpu->rip - 1 - STUBS_ADDRESS;
    if (stub != SYSCALL_STUB)
        cpu->gpr[RSP] = frame->rsp;
    // On some hosts SYSCALL jumps to the stub but stays in ring 3, and faults there. IF tells that
    // from a wild jump, as only SYSCALL can clear it.
    if (stub == SYSCALL_STUB ||
        (frame->rip == STUBS_ADDRESS + SYSCALL_STUB && !(frame->rflags & FLAG_IF))) {
        *exit = (struct engine_exit){.kind = EXIT_SYSCALL};
        cpu->rip = cpu->gpr[RCX] - SYSCALL_BYTES;
        cpu->rflags = cpu->gpr[R11] = user_flags(cpu->gpr[R11]);
        return;
    }
    *exit = (struct engine_exit){.kind = EXIT_EXCEPTION, .vector = stub};
    cpu->rip = frame->rip - (stub == VECTOR_BREAKPOINT);
    cpu->rflags = user_flags(frame->rflags);
    if (stub == VECTOR_PAGE_FAULT) {
        exit->address = kvm->run->s.regs.sregs.cr2;
        exit->access = page_fault_access(frame->error_code);
    }
}

// A signal may arrive while KVM holds an exception for the guest. Going on leaves the vCPU
// untouched, so that none is lost; giving up drops it, so that none reaches a later run.
static bool abandons_run(struct kvm_engine *kvm) {
    struct cpu sample = {0};
    store_registers(kvm, &sample);
    if (!kvm->engine.hooks.interrupted(kvm->engine.hooks.context, &sample))
        return false;
    ioctl(kvm->vcpu, KVM_SET_VCPU_EVENTS,
          &(struct kvm_vcpu_events){.flags = KVM_VCPUEVENT_VALID_SHADOW});
    return true;
}

// Recent kernels start a thread in a machine's first KVM_RUN. A pending signal makes that fail with
// ENOMEM, so the first is made with signals blocked, and returns before it enters the guest.
static bool make_first_run(struct kvm_engine *kvm, struct error *error) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    kvm->run->immediate_exit = 1;
    kvm->has_run = kvm_request(kvm->vcpu, KVM_RUN) >= 0 || errno == EINTR ||
                   kvm_fail(error, "KVM cannot start the guest");
    kvm->run->immediate_exit = 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return kvm->has_run;
}

// The host's CPU executes the guest's instructions, so it must have all that CPUID promises.
static bool follow_model(struct kvm_engine *kvm, struct error *error) {
    if (kvm->engine.is_v3 == ((kvm->user_mode.cr4 & CR4_OSXSAVE) != 0))
        return true;
    struct kvm_xcrs registers = {.nr_xcrs = 1, .xcrs[0].value = XSAVE_ALL};
    if (kvm->engine.is_v3 &&
        (host_features() != HOST_HAS_V3 || ioctl(kvm->vcpu, KVM_SET_XCRS, &registers)))
        return fail(error, "the kvm engine cannot run x86-64-v3 on this host, whose CPU lacks a "
                           "part of it; use --cpu x86-64-v2, or another engine");
    kvm->user_mode.cr4 ^= CR4_OSXSAVE;
    return true;
}

bool kvm_vcpu_run(struct kvm_engine *kvm, struct cpu *cpu, struct engine_exit *exit,
                  struct error *error) {
    if (!follow_model(kvm, error))
        return false;
    if (!kvm->has_run && !make_first_run(kvm, error))
        return false;
    load_registers(kvm, cpu);
    for (;;) {
        if (kvm_request(kvm->vcpu, KVM_RUN) < 0) {
            if (errno != EINTR)
                return kvm_fail(error, "KVM cannot run the guest");
            if (abandons_run(kvm)) {
                *exit = (struct engine_exit){.kind = EXIT_ABANDONED};
                return true;
            }
        } else if (kvm->run->exit_reason == KVM_EXIT_DIRTY_RING_FULL) {
            kvm_drain_full_ring(kvm);
        } else if (kvm->run->exit_reason == KVM_EXIT_HLT) {
            read_exit(kvm, cpu, exit);
            return true;
        } else {
            return fail(error,
                        "KVM stopped the guest at %#llx with exit reason %u; `dejavm doctor` tests "
                        "this host's KVM",
                        kvm->run->s.regs.regs.rip, kvm->run->exit_reason);
        }
    }
}
