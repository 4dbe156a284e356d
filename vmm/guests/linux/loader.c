#include "vmm/guests/linux/loader.h"

#include "vmm/guests/linux/acpi.h"
#include "vmm/guests/linux/guest.h"
#include "vmm/machine/access.h"

#include <asm/bootparam.h>
#include <assert.h>
#include <elf.h>
#include <inttypes.h>

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

// Low memory. The kernel copies what it needs from here before it uses any of it.
enum {
    DESCRIPTORS_ADDRESS = 0x1000,
    PAGE_TABLES_ADDRESS = 0x2000, // three pages
    PARAMETERS_ADDRESS = 0x7000,
    COMMAND_LINE_ADDRESS = 0x8000,
    LOW_MEMORY_END = 0x9f000,
    HIGH_MEMORY_START = 0x100000,
};

enum { MAX_COMMAND_LINE_BYTES = 2047, LARGE_PAGE_BYTES = 2 << 20 };
enum { MEMORY_USABLE = 1, MEMORY_RESERVED = 2 };

// What the first page tables map, and so where the kernel must lie.
#define MAPPED_BYTES GIB

// With less than this beyond its own image, the kernel runs out of memory before it starts init.
#define WORKING_BYTES (32 * MIB)

struct kernel_file {
    const struct buffer *file;
    Elf64_Ehdr header;
    uint64_t end; // in physical memory
};

static bool read_header(struct kernel_file *kernel) {
    Elf64_Ehdr *header = &kernel->header;
    if (!buffer_holds(kernel->file, 0, sizeof *header))
        return false;
    memcpy(header, kernel->file->bytes, sizeof *header);
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == EM_X86_64 &&
           header->e_phentsize == sizeof(Elf64_Phdr) &&
           buffer_holds(kernel->file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
}

// False for a segment that is not loaded.
static bool read_segment(const struct kernel_file *kernel, size_t index, Elf64_Phdr *segment) {
    memcpy(segment, kernel->file->bytes + kernel->header.e_phoff + index * sizeof *segment,
           sizeof *segment);
    return segment->p_type == PT_LOAD && segment->p_memsz;
}

static bool is_in_place(const Elf64_Phdr *segment) {
    return segment->p_paddr >= HIGH_MEMORY_START && segment->p_paddr < MAPPED_BYTES &&
           segment->p_memsz <= MAPPED_BYTES - segment->p_paddr;
}

static bool examine_kernel(struct kernel_file *kernel, struct error *error) {
    if (!read_header(kernel))
        return fail(error,
                    "the kernel is not a whole x86-64 ELF file: give a bzImage or a vmlinux");
    bool has_entry = false, is_linked_high = false;
    for (size_t i = 0; i < kernel->header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!read_segment(kernel, i, &segment))
            continue;
        if (segment.p_filesz > segment.p_memsz ||
            !buffer_holds(kernel->file, segment.p_offset, segment.p_filesz))
            return fail(error, "the kernel's segment %zu is cut short: fetch the file again", i);
        if (!is_in_place(&segment))
            return fail(error,
                        "the kernel's segment %zu does not lie between 1 MiB and 1 GiB of physical "
                        "memory: give a Linux bzImage or vmlinux",
                        i);
        has_entry |= kernel->header.e_entry - segment.p_paddr < segment.p_filesz;
        is_linked_high |= segment.p_vaddr >> 63;
        kernel->end = max64(kernel->end, segment.p_paddr + segment.p_memsz);
    }
    if (!has_entry || !is_linked_high)
        return fail(error, "the kernel is an ELF file but not Linux: give a bzImage or a vmlinux");
    return true;
}

static uint64_t round_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) / unit * unit;
}

static uint64_t initramfs_address(const struct kernel_file *kernel) {
    return round_up(kernel->end, LARGE_PAGE_BYTES);
}

static bool check_sizes(const struct linux_recipe *given, const struct kernel_file *kernel,
                        uint64_t memory_bytes, struct error *error) {
    // The initramfs is there twice while the kernel unpacks it.
    uint64_t needed = initramfs_address(kernel) + 2 * given->initramfs.size + WORKING_BYTES;
    if (needed > DEVICE_GAP_START)
        return fail(error, "the kernel and its initramfs do not fit in the first 3 GiB of memory");
    if (memory_bytes < needed)
        return fail(error,
                    "%" PRIu64 " MiB of memory is too little to boot this kernel: give at "
                    "least %" PRIu64 " MiB",
                    memory_bytes / MIB, round_up(needed, MIB) / MIB);
    if (memory_bytes > MAX_MEMORY_BYTES)
        return fail(error, "a Linux guest can have at most %" PRIu64 " GiB of memory",
                    MAX_MEMORY_BYTES / GIB);
    if (given->command_line.size > MAX_COMMAND_LINE_BYTES)
        return fail(error, "the kernel's command line has %zu bytes, and Linux takes at most %d",
                    given->command_line.size, MAX_COMMAND_LINE_BYTES);
    return true;
}

// The caller must have checked that the range is in RAM.
static void place(struct machine *machine, uint64_t address, const void *bytes, size_t size) {
    bool is_placed = !size || physical_write(machine, address, bytes, size);
    assert(is_placed);
    (void)is_placed;
}

// Memory starts as zeros, so the pages of zeros need not be touched.
static void place_sparsely(struct machine *machine, uint64_t address, const uint8_t *bytes,
                           size_t size) {
    for (size_t done = 0; done < size; done += PAGE_BYTES) {
        size_t part = min64(size - done, PAGE_BYTES);
        if (!bytes_are_zero(bytes + done, part))
            place(machine, address + done, bytes + done, part);
    }
}

static void place_kernel(struct machine *machine, const struct kernel_file *kernel) {
    Elf64_Phdr segment;
    for (size_t i = 0; i < kernel->header.e_phnum; i++)
        if (read_segment(kernel, i, &segment))
            place_sparsely(machine, segment.p_paddr, kernel->file->bytes + segment.p_offset,
                           segment.p_filesz);
}

static void add_range(struct boot_params *parameters, uint64_t start, uint64_t end, uint32_t type) {
    if (start < end)
        parameters->e820_table[parameters->e820_entries++] =
            (struct boot_e820_entry){start, end - start, type};
}

static void place_parameters(struct machine *machine, const struct linux_recipe *given,
                             const struct kernel_file *kernel) {
    struct boot_params parameters = {
        .acpi_rsdp_addr = ACPI_ADDRESS,
        .hdr = {.boot_flag = 0xaa55,
                .header = 0x53726448, // "HdrS"
                .version = 0x020e,
                .type_of_loader = 0xff, // one with no assigned number
                .loadflags = LOADED_HIGH,
                .ramdisk_image = initramfs_address(kernel),
                .ramdisk_size = given->initramfs.size,
                .cmd_line_ptr = COMMAND_LINE_ADDRESS},
    };
    uint64_t end = pc_ram_end(machine_pc(machine));
    add_range(&parameters, 0, LOW_MEMORY_END, MEMORY_USABLE);
    add_range(&parameters, LOW_MEMORY_END, HIGH_MEMORY_START, MEMORY_RESERVED);
    add_range(&parameters, HIGH_MEMORY_START, min64(end, DEVICE_GAP_START), MEMORY_USABLE);
    add_range(&parameters, DEVICE_GAP_END, end, MEMORY_USABLE);
    place(machine, PARAMETERS_ADDRESS, &parameters, sizeof parameters);
    place(machine, COMMAND_LINE_ADDRESS, given->command_line.bytes, given->command_line.size);
    place(machine, initramfs_address(kernel), given->initramfs.bytes, given->initramfs.size);
}

static void place_identity_map(struct machine *machine) {
    enum { PRESENT_WRITABLE = PAGE_PRESENT | PAGE_WRITABLE };
    uint64_t tables[3][PAGE_BYTES / sizeof(uint64_t)] = {
        {(PAGE_TABLES_ADDRESS + PAGE_BYTES) | PRESENT_WRITABLE},
        {(PAGE_TABLES_ADDRESS + 2 * PAGE_BYTES) | PRESENT_WRITABLE},
    };
    for (uint64_t i = 0; i < MAPPED_BYTES / LARGE_PAGE_BYTES; i++)
        tables[2][i] = i * LARGE_PAGE_BYTES | PAGE_LARGE | PRESENT_WRITABLE;
    place(machine, PAGE_TABLES_ADDRESS, tables, sizeof tables);
}

static void prepare_cpu(struct machine *machine, uint64_t entry) {
    static const uint64_t descriptors[] = {
        [KERNEL_CODE / 8] = KERNEL_CODE_DESCRIPTOR,
        [KERNEL_DATA / 8] = KERNEL_DATA_DESCRIPTOR,
    };
    place(machine, DESCRIPTORS_ADDRESS, descriptors, sizeof descriptors);
    place_identity_map(machine);
    struct pc *pc = machine_pc(machine);
    system_cpu_reset(&pc->system, PAGE_TABLES_ADDRESS);
    pc->system.gdt =
        (struct table_register){.base = DESCRIPTORS_ADDRESS, .limit = sizeof descriptors - 1};
    pc->cpu.ds = pc->cpu.es = KERNEL_DATA;
    pc->cpu.rflags = FLAG_FIXED;
    pc->cpu.rip = entry;
    pc->cpu.gpr[RSI] = PARAMETERS_ADDRESS;
    pc->cpu.gpr[RSP] = PARAMETERS_ADDRESS;
}

static void place_acpi_tables(struct machine *machine) {
    struct buffer tables = {0};
    acpi_build(&tables);
    place(machine, ACPI_ADDRESS, tables.bytes, tables.size);
    buffer_free(&tables);
}

bool linux_load(struct machine *machine, const struct image_recipe *recipe, struct error *error) {
    const struct linux_recipe *given = recipe->guest_recipe;
    struct kernel_file kernel = {.file = &given->kernel};
    uint64_t memory_bytes = recipe->memory_bytes / PAGE_BYTES * PAGE_BYTES;
    if (!examine_kernel(&kernel, error) || !check_sizes(given, &kernel, memory_bytes, error))
        return false;
    pc_reset(machine_pc(machine), memory_bytes);
    place_kernel(machine, &kernel);
    place_parameters(machine, given, &kernel);
    place_acpi_tables(machine);
    prepare_cpu(machine, kernel.header.e_entry);
    return true;
}
