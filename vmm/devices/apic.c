#include "vmm/devices/apic.h"

#include "vmm/devices/pc.h"
#include "vmm/leaks/leaks.h"

// Registers are 16 bytes apart.
enum {
    REGISTER_VERSION = 0x03,
    REGISTER_TASK_PRIORITY = 0x08,
    REGISTER_PROCESSOR_PRIORITY = 0x0a,
    REGISTER_END_OF_INTERRUPT = 0x0b,
    REGISTER_LOGICAL_DESTINATION = 0x0d,
    REGISTER_DESTINATION_FORMAT = 0x0e,
    REGISTER_SPURIOUS = 0x0f,
    REGISTER_IN_SERVICE = 0x10,
    REGISTER_LEVEL_TRIGGERED = 0x18,
    REGISTER_REQUESTED = 0x20,
    REGISTER_COMMAND = 0x30,
    REGISTER_COMMAND_DESTINATION = 0x31,
    REGISTER_LOCAL_VECTORS = 0x32,
    REGISTER_TIMER_DIVIDER = 0x3e,
};

enum {
    VERSION = (APIC_LOCAL_VECTORS - 1) << 16 | 0x14,
    FIRST_VECTOR = 16,
    SPURIOUS_ENABLED = 1 << 8,
    DELIVERY_MODE = 7 << 8,
    DELIVERY_PENDING = 1 << 12,
    COMMAND_LOGICAL = 1 << 11,
    LOCAL_MASKED = 1 << 16,
    TIMER_MODE = 3 << 17,
    TIMER_MODE_DEADLINE = 2 << 17,
};

enum { TO_DESTINATION, TO_SELF, TO_ALL, TO_OTHERS };

#define OWN(member) FIELD(struct apic, member)
const struct field apic_fields[] = {
    OWN(requested),
    OWN(in_service),
    OWN(level_triggered),
    OWN(local_vectors),
    OWN(spurious),
    OWN(logical_destination),
    OWN(destination_format),
    OWN(command),
    OWN(command_destination),
    OWN(timer_divider),
    OWN(deadline_tsc),
    OWN(deadline_ns),
    {0},
};

static bool set_has(const struct vector_set *set, unsigned vector) {
    return set->words[vector / 64] >> vector % 64 & 1;
}

static void set_put(struct vector_set *set, unsigned vector, bool is_member) {
    set->words[vector / 64] &= ~(UINT64_C(1) << vector % 64);
    set->words[vector / 64] |= (uint64_t)is_member << vector % 64;
}

// 0 if the set is empty.
static unsigned set_highest(const struct vector_set *set) {
    for (unsigned i = 4; i--;)
        if (set->words[i])
            return i * 64 + 63 - __builtin_clzll(set->words[i]);
    return 0;
}

static uint32_t set_register(const struct vector_set *set, unsigned index) {
    return set->words[index / 2] >> index % 2 * 32;
}

static void mask_local_vectors(struct apic *apic) {
    for (size_t i = 0; i < APIC_LOCAL_VECTORS; i++)
        apic->local_vectors[i] |= LOCAL_MASKED;
}

void apic_reset(struct apic *apic) {
    *apic = (struct apic){.spurious = 0xff, .destination_format = UINT32_MAX};
    mask_local_vectors(apic);
}

void apic_request(struct apic *apic, unsigned vector, bool is_level_triggered) {
    if (vector < FIRST_VECTOR)
        return;
    set_put(&apic->requested, vector, true);
    set_put(&apic->level_triggered, vector, is_level_triggered);
}

static unsigned priority_class(const struct pc *pc) {
    return max64(pc->system.cr8, set_highest(&pc->apic.in_service) >> 4);
}

bool apic_has_interrupt(const struct machine *machine) {
    const struct pc *pc = machine_pc(machine);
    return pc->apic.spurious & SPURIOUS_ENABLED &&
           set_highest(&pc->apic.requested) >> 4 > priority_class(pc);
}

unsigned apic_take_interrupt(struct machine *machine) {
    struct apic *apic = &machine_pc(machine)->apic;
    if (!apic_has_interrupt(machine))
        return apic->spurious & 0xff;
    unsigned vector = set_highest(&apic->requested);
    set_put(&apic->requested, vector, false);
    set_put(&apic->in_service, vector, true);
    return vector;
}

static void end_interrupt(struct machine *machine) {
    struct apic *apic = &machine_pc(machine)->apic;
    unsigned vector = set_highest(&apic->in_service);
    set_put(&apic->in_service, vector, false);
    if (set_has(&apic->level_triggered, vector))
        io_apic_end_interrupt(machine, vector);
}

static bool is_command_for_us(const struct apic *apic) {
    unsigned shorthand = apic->command >> 18 & 3, destination = apic->command_destination >> 24;
    if (shorthand != TO_DESTINATION)
        return shorthand != TO_OTHERS;
    if (apic->command & COMMAND_LOGICAL)
        return destination & apic->logical_destination >> 24;
    return destination == 0 || destination == 0xff;
}

// There is no other CPU to start or stop, so only ordinary interrupts are delivered.
static void send_command(struct apic *apic, uint32_t command) {
    apic->command = command & ~DELIVERY_PENDING;
    if (!(command & DELIVERY_MODE) && is_command_for_us(apic))
        apic_request(apic, command & 0xff, false);
}

static bool is_in_deadline_mode(const struct apic *apic) {
    return (apic->local_vectors[0] & TIMER_MODE) == TIMER_MODE_DEADLINE;
}

static void disarm(struct apic *apic) {
    apic->deadline_tsc = apic->deadline_ns = 0;
}

void apic_set_deadline(struct machine *machine, uint64_t deadline_tsc) {
    struct apic *apic = &machine_pc(machine)->apic;
    disarm(apic);
    if (!deadline_tsc || !is_in_deadline_mode(apic))
        return;
    uint64_t wait_ns = deadline_tsc - min64(source_tsc(machine), deadline_tsc);
    apic->deadline_tsc = deadline_tsc;
    apic->deadline_ns = clock_read(&machine->state.clock, CLOCK_KIND_MONOTONIC) +
                        min64(wait_ns, NEVER_NS) + source_interrupt_delay_ns(machine);
}

uint64_t apic_next_event_ns(const struct machine *machine) {
    const struct apic *apic = &machine_pc(machine)->apic;
    if (!apic->deadline_tsc)
        return NEVER_NS;
    return clock_when(&machine->state.clock, CLOCK_KIND_MONOTONIC, apic->deadline_ns);
}

void apic_settle(struct machine *machine) {
    struct apic *apic = &machine_pc(machine)->apic;
    if (machine->state.clock.now_ns < apic_next_event_ns(machine))
        return;
    disarm(apic);
    if (!(apic->local_vectors[0] & LOCAL_MASKED))
        apic_request(apic, apic->local_vectors[0] & 0xff, false);
}

// The registers that hold what was written, or NULL.
static uint32_t *plain_register(struct apic *apic, unsigned number) {
    switch (number) {
    case REGISTER_LOGICAL_DESTINATION:
        return &apic->logical_destination;
    case REGISTER_DESTINATION_FORMAT:
        return &apic->destination_format;
    case REGISTER_SPURIOUS:
        return &apic->spurious;
    case REGISTER_COMMAND_DESTINATION:
        return &apic->command_destination;
    case REGISTER_LOCAL_VECTORS ... REGISTER_LOCAL_VECTORS + APIC_LOCAL_VECTORS - 1:
        return &apic->local_vectors[number - REGISTER_LOCAL_VECTORS];
    case REGISTER_TIMER_DIVIDER:
        return &apic->timer_divider;
    default:
        return NULL;
    }
}

uint64_t apic_read(struct machine *machine, uint64_t offset, unsigned size) {
    struct pc *pc = machine_pc(machine);
    if (size != 4 || offset % 16)
        return 0;
    unsigned number = offset / 16;
    switch (number) {
    case REGISTER_VERSION:
        return VERSION;
    case REGISTER_TASK_PRIORITY:
        return pc->system.cr8 << 4;
    case REGISTER_PROCESSOR_PRIORITY:
        return priority_class(pc) << 4;
    case REGISTER_IN_SERVICE ... REGISTER_IN_SERVICE + 7:
        return set_register(&pc->apic.in_service, number % 8);
    case REGISTER_LEVEL_TRIGGERED ... REGISTER_LEVEL_TRIGGERED + 7:
        return set_register(&pc->apic.level_triggered, number % 8);
    case REGISTER_REQUESTED ... REGISTER_REQUESTED + 7:
        return set_register(&pc->apic.requested, number % 8);
    case REGISTER_COMMAND:
        return pc->apic.command;
    }
    const uint32_t *plain = plain_register(&pc->apic, number);
    return plain ? *plain : 0;
}

static void write_plain_register(struct apic *apic, unsigned number, uint32_t value) {
    uint32_t *plain = plain_register(apic, number);
    if (plain)
        *plain = value;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `plain` may be null, but never `apic`
    if (!(apic->spurious & SPURIOUS_ENABLED))
        mask_local_vectors(apic);
    if (!is_in_deadline_mode(apic))
        disarm(apic);
}

void apic_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    struct pc *pc = machine_pc(machine);
    if (size != 4 || offset % 16)
        return;
    unsigned number = offset / 16;
    if (number == REGISTER_END_OF_INTERRUPT)
        end_interrupt(machine);
    else if (number == REGISTER_TASK_PRIORITY)
        pc->system.cr8 = value >> 4 & 0xf;
    else if (number == REGISTER_COMMAND)
        send_command(&pc->apic, value);
    else
        write_plain_register(&pc->apic, number, value);
}
