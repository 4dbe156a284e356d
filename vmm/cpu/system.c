#include "vmm/cpu/system.h"

static const struct field table_fields[] = {
    FIELD(struct table_register, selector),
    FIELD(struct table_register, base),
    FIELD(struct table_register, limit),
    {0},
};

#define OWN(member) FIELD(struct system_cpu, member)
#define TABLE(member) FIELD_STRUCT(struct system_cpu, member, table_fields)
#define BREAKPOINT(n) FIELD_NAMED("dr" #n, struct system_cpu, breakpoints[n])

// clang-format off
const struct field system_cpu_fields[] = {
    OWN(cs), OWN(ss), OWN(cr0), OWN(cr2), OWN(cr3), OWN(cr4), OWN(cr8), OWN(efer),
    TABLE(gdt), TABLE(idt), TABLE(ldt), TABLE(task),
    OWN(star), OWN(lstar), OWN(cstar), OWN(flags_mask), OWN(kernel_gs_base), OWN(tsc_aux), OWN(pat),
    OWN(sysenter_cs), OWN(sysenter_esp), OWN(sysenter_eip),
    BREAKPOINT(0), BREAKPOINT(1), BREAKPOINT(2), BREAKPOINT(3), OWN(dr6), OWN(dr7),
    OWN(interrupt_shadow), OWN(is_halted), {0},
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
                                  .dr7 = 0x400};
}
