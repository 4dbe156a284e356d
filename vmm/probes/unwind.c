#include "vmm/probes/unwind.h"

#include "vmm/memory/page.h"

#include <elfutils/libdwfl.h>
#include <gelf.h>

enum { ONLY_THREAD = 1 };

static int find_elf(Dwfl_Module *module, void **object, const char *name, Dwarf_Addr base,
                    char **file_name, Elf **elf) {
    (void)module, (void)name, (void)base, (void)file_name;
    *elf = elf_begin(-1, ELF_C_READ, *object); // This only takes another reference.
    return -1;
}

// A file of the guest's must not make us open one of the host's.
static int find_nothing(Dwfl_Module *module, void **object, const char *name, Dwarf_Addr base,
                        const char *file_name, const char *link, GElf_Word checksum, char **found) {
    (void)module, (void)object, (void)name, (void)base, (void)file_name, (void)link, (void)checksum;
    *found = NULL;
    return -1;
}

static void report(Dwfl *process, const struct loaded_object *object) {
    uint64_t low = UINT64_MAX, high = 0;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(object->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD) {
            low = min64(low, segment.p_vaddr & -segment.p_align);
            high = max64(high, segment.p_vaddr + segment.p_memsz);
        }
    Dwfl_Module *module =
        low < high ? dwfl_report_module(process, "", low + object->bias, high + object->bias)
                   : NULL;
    void **own;
    if (dwfl_module_info(module, &own, NULL, NULL, NULL, NULL, NULL, NULL))
        *own = object->elf;
}

static pid_t next_thread(Dwfl *process, void *walk, void **thread) {
    (void)process;
    const bool is_first = !*thread;
    *thread = walk;
    return is_first ? ONLY_THREAD : 0;
}

static bool read_memory(Dwfl *process, Dwarf_Addr address, Dwarf_Word *word, void *context) {
    (void)process;
    const struct stack_walk *walk = context;
    return walk->read_word(walk->context, address, word);
}

// The System V x86-64 ABI gives the order in which DWARF numbers the registers.
static bool give_registers(Dwfl_Thread *thread, void *context) {
    static const uint8_t order[GPR_COUNT] = {RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP,
                                             R8,  R9,  R10, R11, R12, R13, R14, R15};
    const struct cpu *cpu = ((const struct stack_walk *)context)->cpu;
    Dwarf_Word words[GPR_COUNT + 1] = {[GPR_COUNT] = cpu->rip};
    for (size_t i = 0; i < GPR_COUNT; i++)
        words[i] = cpu->gpr[order[i]];
    return dwfl_thread_state_registers(thread, 0, GPR_COUNT + 1, words);
}

static int take_frame(Dwfl_Frame *frame, void *context) {
    struct stack_walk *walk = context;
    Dwarf_Addr address;
    bool is_interrupted; // Its address is that of an instruction, and not one to return to.
    if (!dwfl_frame_pc(frame, &address, &is_interrupted) ||
        (walk->frame_count && address < PAGE_BYTES))
        return DWARF_CB_ABORT;
    walk->frames[walk->frame_count++] = address - !is_interrupted;
    return walk->frame_count < MAX_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

void unwind(struct stack_walk *walk) {
    static const Dwfl_Callbacks files = {.find_elf = find_elf, .find_debuginfo = find_nothing};
    static const Dwfl_Thread_Callbacks threads = {.next_thread = next_thread,
                                                  .memory_read = read_memory,
                                                  .set_initial_registers = give_registers};
    Dwfl *process = dwfl_begin(&files);
    walk->frame_count = 0;
    for (size_t i = 0; i < walk->object_count; i++)
        report(process, &walk->objects[i]);
    dwfl_report_end(process, NULL, NULL);
    if (dwfl_attach_state(process, NULL, ONLY_THREAD, &threads, walk))
        dwfl_getthread_frames(process, ONLY_THREAD, take_frame, walk);
    dwfl_end(process);
    if (!walk->frame_count)
        walk->frames[walk->frame_count++] = walk->cpu->rip;
}
