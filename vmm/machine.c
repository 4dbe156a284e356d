#include "vmm/machine.h"

#include "vmm/base/allocate.h"
#include "vmm/program/loader.h"
#include "vmm/program/stalls.h"
#include "vmm/program/suspects.h"
#include "vmm/program/threads.h"

#include <stdarg.h>
#include <sys/mman.h>

enum { MAX_WARNINGS = 256 };

// The state's arrays are large and nearly empty, so a machine is mapped, not allocated and cleared.
#define MACHINE_BYTES page_ceiling(sizeof(struct machine))

static unsigned narrow_rights(void *context, uint64_t page, unsigned rights) {
    struct machine *machine = context;
    if (machine->veil)
        rights = machine->veil->narrow_rights(machine->veil, page, rights);
    return suspects_guard_page(machine, page) ? rights & ~RIGHT_EXECUTE : rights;
}

static bool interrupted(void *context, const struct cpu *sample) {
    struct machine *machine = context;
    stalls_observe(machine, sample);
    machine->abandoned = machine->host->out_of_time ||
                         (machine->give_up_host_ns &&
                          host_clock_ns(CLOCK_KIND_MONOTONIC) > machine->give_up_host_ns);
    return machine->abandoned;
}

struct machine *machine_create_empty(struct host *host, struct image *image,
                                     const struct machine_options *options, struct error *error) {
    struct engine *engine = host_create_engine(host, options->engine, error);
    if (!engine)
        return NULL;
    struct machine *machine = reserve(MACHINE_BYTES);
    madvise(machine, MACHINE_BYTES, MADV_NOHUGEPAGE);
    machine->host = host;
    machine->image = image_retain(image);
    machine->engine = engine;
    machine->options = *options;
    engine->regions = &machine->state.program.regions;
    engine->hooks = (struct engine_hooks){machine, narrow_rights, interrupted};
    return machine;
}

struct machine *machine_create(struct host *host, const struct image_recipe *recipe,
                               const struct machine_options *options, uint64_t seed,
                               struct error *error) {
    struct image *image = image_create(recipe, error);
    if (!image)
        return NULL;
    struct machine *machine = machine_create_empty(host, image, options, error);
    image_release(image);
    if (!machine)
        return NULL;
    machine->state.clock.wall_offset_ns = WALL_START_NS;
    random_seed(&machine->state.random, seed);
    if (program_load(machine, recipe, error))
        return machine;
    machine_destroy(machine);
    return NULL;
}

void machine_destroy(struct machine *machine) {
    machine->engine->operations->destroy(machine->engine);
    for (size_t i = 0; i < HISTORIES; i++)
        history_release(machine->histories[i]);
    image_release(machine->image);
    munmap(machine, MACHINE_BYTES);
}

void machine_synchronise(struct machine *machine) {
    machine->engine->operations->release_cpu(machine->engine);
}

void machine_settle(struct machine *machine) {
    faults_apply_due(machine);
    threads_end_due_waits(machine);
}

void machine_exit(struct machine *machine, int status) {
    machine->state.result =
        (struct result){.ended = true, .status = status & 0xff, .address = NO_ADDRESS};
}

void machine_crash(struct machine *machine, int signal, uint64_t address, const char *format, ...) {
    struct result *result = &machine->state.result;
    *result = (struct result){
        .ended = true, .status = 128 + signal, .signal = signal, .address = address};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result->message, sizeof result->message, format, arguments);
    va_end(arguments);
}

void machine_warn(struct machine *machine, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct image *image = machine->image;
    uint64_t key = hash_bytes(text, strlen(text)).low;
    for (size_t i = 0; i < image->warnings.count; i++)
        if (image->warnings.items[i] == key)
            return;
    if (image->warnings.count == MAX_WARNINGS)
        return;
    APPEND(image->warnings, key);
    fprintf(stderr, "dejavm: warning: %s\n", text);
}
