#include "vmm/devices/io_apic.h"

#include "vmm/devices/pc.h"

enum { OFFSET_SELECT = 0x00, OFFSET_WINDOW = 0x10 };
enum { REGISTER_ID = 0, REGISTER_VERSION = 1, REGISTER_ROUTES = 0x10 };

enum {
    VERSION = (IO_APIC_LINES - 1) << 16 | 0x11,
    ID_BITS = 0xf << 24,
    ROUTE_VECTOR = 0xff,
    ROUTE_PENDING = 1 << 12,
    ROUTE_IN_SERVICE = 1 << 14, // "remote IRR"
    ROUTE_LEVEL_TRIGGERED = 1 << 15,
    ROUTE_MASKED = 1 << 16,
    ROUTE_READ_ONLY = ROUTE_PENDING | ROUTE_IN_SERVICE,
};

#define OWN(member) FIELD(struct io_apic, member)
const struct field io_apic_fields[] = {
    FIELD_BELOW(struct io_apic, selected, 256),
    OWN(id),
    FIELD_BELOW(struct io_apic, lines, 1 << IO_APIC_LINES),
    OWN(routes),
    {0},
};

void io_apic_reset(struct io_apic *io_apic) {
    *io_apic = (struct io_apic){0};
    for (size_t i = 0; i < IO_APIC_LINES; i++)
        io_apic->routes[i] = ROUTE_MASKED;
}

// Every destination is the one CPU.
static void deliver(struct pc *pc, unsigned line, bool has_risen) {
    uint64_t *route = &pc->io_apic.routes[line];
    bool is_level_triggered = *route & ROUTE_LEVEL_TRIGGERED;
    bool is_due = is_level_triggered ? pc->io_apic.lines >> line & 1 : has_risen;
    if (!is_due || *route & (ROUTE_MASKED | ROUTE_IN_SERVICE))
        return;
    if (is_level_triggered)
        *route |= ROUTE_IN_SERVICE;
    apic_request(&pc->apic, *route & ROUTE_VECTOR, is_level_triggered);
}

void io_apic_set_line(struct machine *machine, unsigned line, bool is_asserted) {
    struct pc *pc = machine_pc(machine);
    if ((pc->io_apic.lines >> line & 1) == is_asserted)
        return;
    pc->io_apic.lines ^= 1 << line;
    deliver(pc, line, is_asserted);
}

void io_apic_end_interrupt(struct machine *machine, unsigned vector) {
    struct pc *pc = machine_pc(machine);
    for (unsigned line = 0; line < IO_APIC_LINES; line++)
        if ((pc->io_apic.routes[line] & ROUTE_VECTOR) == vector) {
            pc->io_apic.routes[line] &= ~ROUTE_IN_SERVICE;
            deliver(pc, line, false);
        }
}

// IO_APIC_LINES or more if the selected register is no half of a route.
static uint64_t selected_line(const struct io_apic *io_apic) {
    return (io_apic->selected - REGISTER_ROUTES) / 2;
}

uint64_t io_apic_read(struct machine *machine, uint64_t offset, unsigned size) {
    const struct io_apic *io_apic = &machine_pc(machine)->io_apic;
    if (offset == OFFSET_SELECT)
        return io_apic->selected;
    if (offset != OFFSET_WINDOW || size != 4)
        return 0;
    if (selected_line(io_apic) < IO_APIC_LINES)
        return io_apic->routes[selected_line(io_apic)] >> io_apic->selected % 2 * 32;
    return io_apic->selected == REGISTER_VERSION ? VERSION : io_apic->id;
}

static void write_route(struct pc *pc, unsigned line, bool is_high_half, uint32_t value) {
    uint64_t *route = &pc->io_apic.routes[line];
    unsigned shift = is_high_half ? 32 : 0;
    uint64_t written = (uint64_t)UINT32_MAX << shift & ~(uint64_t)ROUTE_READ_ONLY;
    *route = (*route & ~written) | ((uint64_t)value << shift & written);
    if (!(*route & ROUTE_LEVEL_TRIGGERED)) // how Linux ends an interrupt by hand
        *route &= ~ROUTE_IN_SERVICE;
    deliver(pc, line, false);
}

void io_apic_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    struct io_apic *io_apic = &machine_pc(machine)->io_apic;
    if (offset == OFFSET_SELECT)
        io_apic->selected = value & 0xff;
    if (offset != OFFSET_WINDOW || size != 4)
        return;
    if (selected_line(io_apic) < IO_APIC_LINES)
        write_route(machine_pc(machine), selected_line(io_apic), io_apic->selected % 2, value);
    else if (io_apic->selected == REGISTER_ID)
        io_apic->id = value & ID_BITS;
}
