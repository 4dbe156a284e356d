// The registers that only a kernel sees. A program guest has none.
#pragma once

#include "vmm/fields.h"

enum {
    CR0_PE = 1 << 0,
    CR0_MP = 1 << 1,
    CR0_EM = 1 << 2,
    CR0_TS = 1 << 3,
    CR0_ET = 1 << 4,
    CR0_NE = 1 << 5,
    CR0_WP = 1 << 16,
    CR4_TSD = 1 << 2,
    CR4_PAE = 1 << 5,
    CR4_OSFXSR = 1 << 9,
    CR4_OSXMMEXCPT = 1 << 10,
    EFER_SCE = 1 << 0,
    EFER_LME = 1 << 8,
    EFER_LMA = 1 << 10,
    EFER_NXE = 1 << 11,
};
#define CR0_PG (UINT64_C(1) << 31)

// Linux's selectors, which a program guest can read too.
enum { KERNEL_CODE = 0x10, KERNEL_DATA = 0x18, USER_DATA = 0x2b, USER_CODE = 0x33 };

struct table_register {
    uint64_t selector, base, limit;
};

struct system_cpu {
    uint64_t cs, ss; // the low two bits of `cs` are the privilege level
    uint64_t cr0, cr2, cr3, cr4, cr8, efer;
    struct table_register gdt, idt, ldt, task;
    uint64_t star, lstar, cstar, flags_mask, kernel_gs_base, tsc_aux, pat;
    uint64_t sysenter_cs, sysenter_esp, sysenter_eip;
    uint64_t breakpoints[4], dr6, dr7;
    uint64_t interrupt_shadow; // the instruction after STI or MOV SS is not interrupted
    uint64_t is_halted;
};

extern const struct field system_cpu_fields[];

// Ring 0 of long mode, with paging through the tables at `cr3`.
void system_cpu_reset(struct system_cpu *system, uint64_t cr3);
