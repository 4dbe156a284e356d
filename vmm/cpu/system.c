#include "vmm/cpu/system.h"

#include "vmm/cpu/model.h"

static const struct field table_fields[] = {
    FIELD_BELOW(struct table_register, selector, 1 << 16),
    FIELD(struct table_register, base),
    FIELD_BELOW(struct table_register, limit, UINT64_C(1) << 32),
    {0},
};

static const char *check_system(const void *object, const struct image *image) {
    (void)image;
    const struct system_cpu *system = object;
    if (~system->cr0 & (CR0_PE | CR0_PG))
        return "cr0 is not that of long mode";
    if (!(system->cr4 & CR4_PAE))
        return "cr4 is not that of long mode";
    if ((system->efer & ~(uint64_t)(EFER_SCE | EFER_NXE)) != (EFER_LME | EFER_LMA))
        return "efer is not that of long mode";
    if (!is_canonical(system->kernel_gs_base))
        return "kernel_gs_base is not canonical";
    // Such a CPU would be woken, and neither take its interrupt nor run.
    return system->is_halted && system->interrupt_shadow ? "interrupt_shadow is set in a halted CPU"
                                                         : NULL;
}

#define OWN(member) FIELD(struct system_cpu, member)
#define BITS(member, count) FIELD_BELOW(struct system_cpu, member, UINT64_C(1) << (count))
#define TABLE(member) FIELD_STRUCT(struct system_cpu, member, table_fields)
#define BREAKPOINT(n) FIELD_NAMED("dr" #n, struct system_cpu, breakpoints[n])

// clang-format off
const struct field system_cpu_fields[] = {
    BITS(cs, 16), BITS(ss, 16), BITS(cr0, 32), OWN(cr2), BITS(cr3, 40), BITS(cr4, 32), BITS(cr8, 4),
    OWN(efer), TABLE(gdt), TABLE(idt), TABLE(ldt), TABLE(task),
    OWN(star), OWN(lstar), OWN(cstar), OWN(flags_mask), OWN(kernel_gs_base), OWN(tsc_aux), OWN(pat),
    OWN(sysenter_cs), OWN(sysenter_esp), OWN(sysenter_eip),
    BREAKPOINT(0), BREAKPOINT(1), BREAKPOINT(2), BREAKPOINT(3), OWN(dr6), OWN(dr7),
    BITS(interrupt_shadow, 1), BITS(is_halted, 1),
    {.name = "xcr0", FIELD_PLACE(struct system_cpu, xcr0), .limit = XSAVE_ALL + 1, .part = MODEL_V3_PART},
    FIELD_RULES(check_system),
};
// clang-format on

void system_cpu_reset(struct system_cpu *system, uint64_t cr3) {
    *system = (struct system_cpu){.cs = KERNEL_CODE,
                                  .ss = KERNEL_DATA,
                                  .cr0 = CR0_PE | CR0_ET | CR0_NE | CR0_PG,
                                  .cr3 = cr3,
                                  .cr4 = CR4_PAE,
                                  .efer = EFER_LME | EFER_LMA,
                                  .pat = 0x0007040600070406,
                                  .dr6 = 0xffff0ff0,
                                  .dr7 = 0x400,
                                  .xcr0 = XSAVE_X87};
}
