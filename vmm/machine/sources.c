#include "vmm/machine/sources.h"

#include "vmm/machine/run.h"

const struct field sources_fields[] = {
    FIELD(struct sources, variations),
    FIELD(struct sources, reads),
    FIELD(struct sources, random_counts),
    FIELD(struct sources, jitter_ns),
    FIELD(struct sources, lead_ns),
    FIELD(struct sources, last_wall_ns),
    FIELD_BELOW(struct sources, stalled_ns, COUNT_LIMIT),
    FIELD_FLAG(struct sources, is_calm),
    FIELD(struct sources, tsc_offset),
    {0},
};

bool sources_is_next_varied(const struct machine *machine, enum source source) {
    const struct variation *variation = &machine->state.sources.variations[source];
    const uint64_t number = machine->state.sources.reads[source];
    return number >= variation->first_read && number < variation->end_read;
}

struct reading sources_read(struct machine *machine, enum source source, const char *call) {
    if (!machine_has(machine, PART_SOURCES))
        return (struct reading){0};
    const struct variation *variation = &machine->state.sources.variations[source];
    const bool is_varied = sources_is_next_varied(machine, source);
    const uint64_t number = machine->state.sources.reads[source]++;
    if (machine->run)
        run_saw_read(machine, source, number, call);
    if (!is_varied)
        return (struct reading){.is_steady = variation->is_steady};
    return (struct reading){
        .is_varied = true,
        .seed = variation->seed,
        .stream = random_stream(sources_stream(machine, source) + number, "read"),
    };
}

bool sources_is_varied(const struct machine *machine, enum source source) {
    const struct variation *variation = &machine->state.sources.variations[source];
    return variation->first_read == 0 && variation->end_read == NO_LIMIT;
}

uint64_t sources_stream(const struct machine *machine, enum source source) {
    return random_stream(machine->state.sources.variations[source].seed, source_names[source]);
}

bool sources_vary(struct machine *machine, enum source source, const struct variation *variation,
                  struct error *error) {
    if (!machine_has(machine, PART_SOURCES))
        return fail(error, "this machine was stored by a release that had no separate sources");
    machine->state.sources.variations[source] = *variation;
    if (machine->image->guest->renew_source)
        machine->image->guest->renew_source(machine, source);
    return true;
}
