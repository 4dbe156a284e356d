// The system registers are those that only a kernel uses: control registers, descriptor tables and
// model-specific registers (MSRs). This file defines them and the formats that go with them. They
// are no part of a program guest's state.
#pragma once

#include "vmm/cpu/xsave.h"
#include "vmm/memory/page.h"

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
    CR4_OSXSAVE = 1 << 18,
    EFER_SCE = 1 << 0,
    EFER_LME = 1 << 8,
    EFER_LMA = 1 << 10,
    EFER_NXE = 1 << 11,
};
#define CR0_PG (UINT64_C(1) << 31)

// An entry of a page table: Intel SDM volume 3, section 4.5.
enum {
    PAGE_PRESENT = 1 << 0,
    PAGE_WRITABLE = 1 << 1,
    PAGE_USER = 1 << 2,
    PAGE_ACCESSED = 1 << 5,
    PAGE_DIRTY = 1 << 6,
    PAGE_LARGE = 1 << 7,
};
#define PAGE_NO_EXECUTE (UINT64_C(1) << 63)

// The error code of a page fault.
enum {
    PAGE_FAULT_PRESENT = 1 << 0,
    PAGE_FAULT_WRITE = 1 << 1,
    PAGE_FAULT_USER = 1 << 2,
    PAGE_FAULT_RESERVED = 1 << 3,
    PAGE_FAULT_FETCH = 1 << 4,
};

// The RIGHT_ bit that the faulting access needed.
static inline unsigned page_fault_access(uint64_t error_code) {
    if (error_code & PAGE_FAULT_FETCH)
        return RIGHT_EXECUTE;
    return error_code & PAGE_FAULT_WRITE ? RIGHT_WRITE : RIGHT_READ;
}

// Linux's selectors, which a program guest can read too, and their flat segments.
enum { KERNEL_CODE = 0x10, KERNEL_DATA = 0x18, USER_DATA = 0x2b, USER_CODE = 0x33 };
#define KERNEL_CODE_DESCRIPTOR UINT64_C(0x00af9b000000ffff)
#define KERNEL_DATA_DESCRIPTOR UINT64_C(0x00cf93000000ffff)
#define USER_DATA_DESCRIPTOR UINT64_C(0x00cff3000000ffff)
#define USER_CODE_DESCRIPTOR UINT64_C(0x00affb000000ffff)

// The model-specific registers that belong to the CPU; the board has the others.
#define MSR_SYSENTER_CS 0x174
#define MSR_SYSENTER_ESP 0x175
#define MSR_SYSENTER_EIP 0x176
#define MSR_PAT 0x277
#define MSR_EFER 0xc0000080
#define MSR_STAR 0xc0000081
#define MSR_LSTAR 0xc0000082
#define MSR_CSTAR 0xc0000083
#define MSR_FLAGS_MASK 0xc0000084
#define MSR_FS_BASE 0xc0000100
#define MSR_GS_BASE 0xc0000101
#define MSR_KERNEL_GS_BASE 0xc0000102
#define MSR_TSC_AUX 0xc0000103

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
    uint64_t xcr0; // The components of XSAVE that are turned on.
};

static inline bool avx_is_on(const struct system_cpu *system) {
    return system->cr4 & CR4_OSXSAVE && system->xcr0 & XSAVE_AVX;
}

extern const struct field system_cpu_fields[];

// Puts the CPU in ring 0 of long mode, with paging through the tables at `cr3`.
void system_cpu_reset(struct system_cpu *system, uint64_t cr3);
