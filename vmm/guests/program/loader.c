#include "vmm/guests/program/loader.h"

#include "vmm/base/allocate.h"
#include "vmm/cpu/model.h"
#include "vmm/guests/program/file_system.h"
#include "vmm/guests/program/image.h"
#include "vmm/guests/program/mappings.h"
#include "vmm/guests/program/sites.h"
#include "vmm/guests/program/syscalls.h"
#include "vmm/guests/program/threads.h"
#include "vmm/guests/program/traps.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>

static void load_segments(struct machine *machine) {
    const struct executable *executable = program_image(machine->image)->executable;
    struct process *process = machine_process(machine);
    for (size_t i = 0; i < executable->segments.count; i++) {
        const struct segment *segment = &executable->segments.items[i];
        uint64_t start = page_floor(segment->address),
                 end = page_ceiling(segment->address + segment->memory_size);
        uint64_t lead = segment->address - start, flags = REGION_MAPPED | segment->rights;
        mappings_protect(machine, start, end,
                         flags | (segment->rights & RIGHT_WRITE ? 0 : REGION_SCANNED));
        if (segment->file_size) {
            mappings_protect(machine, start, page_ceiling(segment->address + segment->file_size),
                             regions_flags(&process->regions, start) | REGION_FILE);
            guest_write(machine, start, executable->file.bytes + segment->file_offset - lead,
                        lead + segment->file_size, 0);
        }
        process->break_start = process->break_end = max64(process->break_end, end);
    }
}

static void plant_traps(struct machine *machine) {
    const struct executable *executable = program_image(machine->image)->executable;
    if (!traps_are_planted(machine))
        return;
    sites_find(program_image(machine->image)->executable);
    for (size_t i = 0; i < executable->sites.count; i++)
        if (executable->sites.items[i].is_certain)
            trap_plant(machine, executable->sites.items[i].address);
}

static void append_word(struct buffer *words, uint64_t word) {
    buffer_append(words, &word, sizeof word);
}

static size_t count_strings(const char *const *strings, size_t *bytes) {
    size_t count = 0;
    for (; strings[count]; count++)
        *bytes += strlen(strings[count]) + 1;
    return count;
}

// Places bytes at `*cursor`, moves it on, and returns where they are.
static uint64_t place(struct machine *machine, uint64_t *cursor, const void *bytes, size_t size) {
    guest_write(machine, *cursor, bytes, size, 0);
    *cursor += size;
    return *cursor - size;
}

static void place_strings(struct machine *machine, uint64_t *cursor, const char *const *strings,
                          struct buffer *words) {
    for (; *strings; strings++)
        append_word(words, place(machine, cursor, *strings, strlen(*strings) + 1));
    append_word(words, 0);
}

// System V x86-64 ABI, figure 3.9. There is no vDSO, so every clock is a system call.
static bool build_stack(struct machine *machine, const struct program_recipe *given,
                        struct cpu *cpu, struct error *error) {
    const struct executable *executable = program_image(machine->image)->executable;
    static const char platform[] = "x86_64";
    uint8_t random[16];
    size_t bytes = sizeof random + sizeof platform + sizeof(uint64_t);
    size_t argument_count = count_strings(given->arguments, &bytes),
           variable_count = count_strings(given->environment, &bytes);
    if (bytes + (argument_count + variable_count) * sizeof(uint64_t) > MAIN_STACK_BYTES / 4)
        return fail(error, "the arguments and environment take more than %" PRIu64 " MiB",
                    MAIN_STACK_BYTES / 4 >> 20);
    mappings_protect(machine, USER_ADDRESS_END - MAIN_STACK_BYTES, USER_ADDRESS_END,
                     REGION_MAPPED | REGION_STACK | RIGHT_READ | RIGHT_WRITE |
                         (executable->has_executable_stack ? RIGHT_EXECUTE : 0));
    random_fill(&machine->state.random.getrandom, random, sizeof random);

    uint64_t cursor = USER_ADDRESS_END - bytes;
    uint64_t random_address = place(machine, &cursor, random, sizeof random);
    uint64_t platform_address = place(machine, &cursor, platform, sizeof platform);
    const uint64_t auxiliary[][2] = {
        {AT_HWCAP, model_cpuid(machine_has(machine, PART_V3), 1, 0).edx},
        {AT_PAGESZ, PAGE_BYTES},
        {AT_CLKTCK, 100},
        {AT_PHDR, executable->headers_address},
        {AT_PHENT, sizeof(Elf64_Phdr)},
        {AT_PHNUM, executable->header_count},
        {AT_BASE, 0},
        {AT_ENTRY, executable->entry},
        {AT_UID, USER_ID},
        {AT_EUID, USER_ID},
        {AT_GID, USER_ID},
        {AT_EGID, USER_ID},
        {AT_SECURE, 0},
        {AT_RANDOM, random_address},
        {AT_EXECFN, cursor},
        {AT_PLATFORM, platform_address},
        {AT_NULL, 0},
    };
    struct buffer words = {0};
    append_word(&words, argument_count);
    place_strings(machine, &cursor, given->arguments, &words);
    place_strings(machine, &cursor, given->environment, &words);
    buffer_append(&words, auxiliary, sizeof auxiliary);
    cpu->gpr[RSP] = (random_address - words.size) & ~UINT64_C(15);
    guest_write(machine, cpu->gpr[RSP], words.bytes, words.size, 0);
    buffer_free(&words);
    return true;
}

static void open_standard_streams(struct process *process) {
    for (uint64_t node = NODE_STDIN; node <= NODE_STDERR; node++)
        process->descriptors[process->descriptor_count++] =
            (struct descriptor){.opening = ++process->openings,
                                .node = node,
                                .flags = node == NODE_STDIN ? O_RDONLY : O_WRONLY};
}

// Such an SDK looks for a variable that a Linux guest has, and without it is silent. No system call
// would show that, so the variable's name is looked for beforehand.
static bool reports_to_antithesis(const struct executable *executable) {
    static const char *const names[] = {"ANTITHESIS_SDK_LOCAL_OUTPUT", "ANTITHESIS_OUTPUT_DIR"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (memmem(executable->file.bytes, executable->file.size, names[i], strlen(names[i])))
            return true;
    return false;
}

bool program_load(struct machine *machine, const struct image_recipe *recipe, struct error *error) {
    const struct program_recipe *given = recipe->guest_recipe;
    struct process *process = machine_process(machine);
    process->memory_limit = recipe->memory_bytes;
    process->directory = machine_has(machine, PART_HOST_FILES) ? FIRST_DIRECTORY : NODE_ROOT;
    process->umask = FIRST_UMASK;
    open_standard_streams(process);
    load_segments(machine);
    plant_traps(machine);
    uint64_t needed = mappings_charged(&process->regions);
    if (needed > process->memory_limit)
        return fail(error,
                    "%s needs %" PRIu64 " KiB of memory just to load, and has %" PRIu64
                    " KiB; raise --memory",
                    given->path, needed >> 10, process->memory_limit >> 10);
    struct thread *thread = thread_add(process);
    snprintf(thread->name, sizeof thread->name, "%s", basename(given->arguments[0]));
    cpu_reset(&thread->cpu);
    thread->cpu.rip = program_image(machine->image)->executable->entry;
    if (reports_to_antithesis(program_image(machine->image)->executable))
        program_needs_kernel(machine, "it reports its assertions through an Antithesis SDK");
    return build_stack(machine, given, &thread->cpu, error);
}
