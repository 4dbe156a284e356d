#include "t/differential/report.h"

#include "t/differential/addresses.h"
#include "vmm/base/allocate.h"

#include <inttypes.h>
#include <stdio.h>

enum { SHOWN_ROWS = 6, ROW_BYTES = 16 };

static const struct part {
    const char *name;
    size_t offset, size, count;
} parts[] = {
#define PART(name, member, count) \
    { name, offsetof(struct snapshot, member), sizeof((struct snapshot *)0)->member, count }
    PART("vector", vector, 1),         PART("cr2", fault_address, 1),
    PART("access", fault_access, 1),   PART("rip", rip, 1),
    PART("flags", flags, 1),           PART("gpr", gpr[0], GPR_COUNT),
    PART("fcw", fpu.control, 1),       PART("fsw", fpu.status, 1),
    PART("ftw", fpu.tags, 1),          PART("mxcsr", fpu.mxcsr, 1),
    PART("st", fpu.st[0], 8),          PART("xmm", fpu.xmm[0], 16),
    PART("ymm_high", ymm_high[0], 16),
};

static bool differ(const void *a, const void *b, size_t offset, size_t size) {
    return memcmp((const uint8_t *)a + offset, (const uint8_t *)b + offset, size) != 0;
}

bool snapshots_equal(const struct snapshot *a, const struct snapshot *b) {
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (differ(a, b, parts[i].offset, parts[i].size * parts[i].count))
            return false;
    return !memcmp(a->data, b->data, DATA_BYTES);
}

// As one little-endian number.
static void print_number(const char *label, const void *base, size_t offset, size_t size) {
    printf("%s", label);
    while (size--)
        printf("%02x", ((const uint8_t *)base)[offset + size]);
}

static void print_name(const struct part *part, size_t index) {
    if (part->offset == offsetof(struct snapshot, gpr))
        printf("%s", ZydisRegisterGetString(ZYDIS_REGISTER_RAX + index));
    else if (part->count > 1)
        printf("%s%zu", part->name, index);
    else
        printf("%s", part->name);
}

static void print_input_registers(const struct snapshot *before) {
    size_t column = 0;
    printf("#  ");
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++)
        for (size_t i = 0; i < part->count; i++) {
            if (part->offset >= offsetof(struct snapshot, vector))
                continue;
            column += 2 * part->size + 7;
            if (column > 120) {
                printf("\n#  ");
                column = 2 * part->size + 7;
            }
            putchar(' ');
            print_name(part, i);
            print_number("=", before, part->offset + i * part->size, part->size);
        }
    putchar('\n');
}

static void print_input_memory(const struct trial *trial) {
    for (unsigned i = 0; i < trial->decoded.info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &trial->decoded.operands[i];
        if (!is_accessed_memory(&trial->decoded, operand))
            continue;
        uint64_t address = operand_address(trial, operand), offset = address - DATA_START;
        printf("#   [%" PRIx64 "]", address);
        if (offset < DATA_BYTES)
            print_number("=", trial->before.data, offset,
                         min64(operand->size / 8, DATA_BYTES - offset));
        putchar('\n');
    }
}

static void print_both(const void *native, const void *interpreted, size_t offset, size_t size) {
    print_number(": native ", native, offset, size);
    print_number(", interpreted ", interpreted, offset, size);
    putchar('\n');
}

static void print_differences(const struct snapshot *native, const struct snapshot *interpreted) {
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++)
        for (size_t i = 0, at = part->offset; i < part->count; i++, at += part->size)
            if (differ(native, interpreted, at, part->size)) {
                printf("# ! ");
                print_name(part, i);
                print_both(native, interpreted, at, part->size);
            }
    for (size_t at = 0, rows = 0; at < DATA_BYTES && rows < SHOWN_ROWS; at += ROW_BYTES)
        if (differ(native->data, interpreted->data, at, ROW_BYTES)) {
            printf("# ! [%zx]", DATA_START + at);
            print_both(native->data, interpreted->data, at, ROW_BYTES);
            rows++;
        }
}

void report_instruction(const char *label, const struct decoded *decoded) {
    char text[128];
    decoded_text(decoded, text, sizeof text);
    printf("# %s: %s (%s)\n", label, text, ZydisISASetGetString(decoded->info.meta.isa_set));
}

void report_mismatch(const struct trial *trial, const struct snapshot *native,
                     const struct snapshot *interpreted) {
    report_instruction("mismatch", &trial->decoded);
    printf("#   bytes");
    for (unsigned i = 0; i < trial->decoded.info.length; i++)
        printf(" %02x", trial->bytes[i]);
    if (native->vector != NO_EXCEPTION)
        printf("; the host raised exception %d", native->vector);
    putchar('\n');
    print_input_registers(&trial->before);
    print_input_memory(trial);
    print_differences(native, interpreted);
}
