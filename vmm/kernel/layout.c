#include "vmm/kernel/layout.h"

#include "vmm/base/allocate.h"
#include "vmm/machine/access.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>

enum {
    ENTRY_INSTRUCTIONS = 32,
    MOST_KERNEL_BYTES = 256 << 20,
    LEAST_TYPE_BYTES = 64 << 10,
    MOST_PADDING = 16, // What a kernel may leave free above the top of a stack.
    MOST_NESTING = 8,
    MOST_STACK_BYTES = 64 << 10,
};

#define MEMBER_NAMES(name, type, member) [name] = {#type, #member},
static const struct {
    const char *type, *member;
} names[KERNEL_MEMBER_COUNT] = {KERNEL_MEMBERS(MEMBER_NAMES)};

// Linux's entry for system calls soon loads RSP from its per-CPU area, which GS points to.
uint64_t layout_find_stack_slot(struct machine *machine) {
    const struct system_cpu *system = machine->engine->system;
    const uint64_t area = (int64_t)system->kernel_gs_base < 0 ? system->kernel_gs_base
                                                              : machine_cpu(machine)->gs_base;
    struct decoded decoded;
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    uint64_t address = system->lstar;
    for (int i = 0; i < ENTRY_INSTRUCTIONS &&
                    decode(&decoded, address, bytes, guest_fetch(machine, address, bytes));
         i++) {
        const ZydisDecodedOperand *to = &decoded.operands[0], *from = &decoded.operands[1];
        address = decoded_end(&decoded);
        if (decoded.info.mnemonic == ZYDIS_MNEMONIC_MOV &&
            to->type == ZYDIS_OPERAND_TYPE_REGISTER && to->reg.value == ZYDIS_REGISTER_RSP &&
            from->type == ZYDIS_OPERAND_TYPE_MEMORY && from->mem.segment == ZYDIS_REGISTER_GS)
            return area + from->mem.disp.value +
                   (from->mem.base == ZYDIS_REGISTER_RIP ? address : 0);
        if (decoded.info.mnemonic == ZYDIS_MNEMONIC_JMP) // over what page-table isolation needs
            address += to->imm.value.s;
    }
    return 0;
}

static struct btf *open_types_at(struct machine *machine, uint64_t address) {
    struct btf_header header;
    if (!guest_read(machine, address, &header, sizeof header, 0) ||
        header.type_len < LEAST_TYPE_BYTES || header.str_off != header.type_len)
        return NULL;
    const uint64_t size = sizeof header + (uint64_t)header.str_off + header.str_len;
    if (size > MOST_KERNEL_BYTES || !guest_can_access(machine, address, size, 0))
        return NULL;
    void *bytes = allocate(size);
    guest_read(machine, address, bytes, size, 0);
    libbpf_set_print(NULL);
    struct btf *types = btf__new(bytes, size);
    free(bytes);
    return libbpf_get_error(types) ? NULL : types;
}

// The description is among the kernel's constants, which follow its code.
static struct btf *open_types(struct machine *machine) {
    const struct btf_header start = {BTF_MAGIC, BTF_VERSION, .hdr_len = sizeof start};
    const uint64_t code = page_floor(machine->engine->system->lstar);
    struct btf *types = NULL;
    for (uint64_t done = 0; !types && done < MOST_KERNEL_BYTES; done += PAGE_BYTES) {
        uint8_t page[PAGE_BYTES + sizeof(uint32_t)];
        if (!guest_read(machine, code + done, page, sizeof page, 0))
            continue;
        for (size_t at = 0; !types && at < PAGE_BYTES; at += sizeof(uint32_t))
            if (load64(page + at) == load64(&start))
                types = open_types_at(machine, code + done + at);
    }
    return types;
}

// Returns a member's offset in bytes, or -1. It may lie in a nested struct that has no name.
static int64_t find_member(const struct btf *types, int id, const char *wanted, int depth) {
    const struct btf_type *type = btf__type_by_id(types, btf__resolve_type(types, id));
    for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        const char *name = btf__name_by_offset(types, member->name_off);
        int64_t within = name && strcmp(name, wanted) == 0 ? 0 : -1;
        if (!member->name_off && depth < MOST_NESTING)
            within = find_member(types, (int)member->type, wanted, depth + 1);
        if (within >= 0)
            return btf_member_bit_offset(type, i) / 8 + within;
    }
    return -1;
}

static bool find_offsets(const struct btf *types, struct kernel_layout *layout) {
    for (size_t i = 0; i < KERNEL_MEMBER_COUNT; i++) {
        const int id = btf__find_by_name_kind(types, names[i].type, BTF_KIND_STRUCT);
        const int64_t offset = id > 0 ? find_member(types, id, names[i].member, 0) : -1;
        if (offset < 0 || offset > UINT16_MAX)
            return false;
        layout->offsets[i] = offset;
    }
    return true;
}

// The variable that points to the running task has had several names and places. It is always near
// the one for the top of the stack, and the task that it points to owns that stack.
static bool find_task_slot(struct machine *machine, struct kernel_layout *layout) {
    const uint64_t stack_slot = layout_find_stack_slot(machine),
                   top = guest_word(machine, stack_slot);
    for (uint64_t i = 1; top && i < 2 * PAGE_BYTES / sizeof top; i++) {
        const uint64_t slot = stack_slot + (i % 2 ? -((i + 1) / 2) : i / 2) * sizeof top;
        const uint64_t bytes =
            top - guest_word(machine, guest_word(machine, slot) + layout->offsets[TASK_STACK]);
        if (bytes && bytes <= MOST_STACK_BYTES &&
            (bytes + MOST_PADDING) % PAGE_BYTES <= MOST_PADDING) {
            layout->task_slot = slot;
            layout->stack_bytes = bytes;
            return true;
        }
    }
    return false;
}

bool layout_find(struct machine *machine, struct kernel_layout *layout) {
    struct btf *types = open_types(machine);
    const bool is_found = types && find_offsets(types, layout) && find_task_slot(machine, layout);
    btf__free(types);
    if (!is_found)
        *layout = (struct kernel_layout){0};
    return is_found;
}
