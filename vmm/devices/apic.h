// The local APIC is the CPU's interrupt controller, and contains its timer. This one works in xAPIC
// mode (Intel SDM volume 3, "Advanced Programmable Interrupt Controller"). Its timer has only the
// TSC-deadline mode, and its task priority is the CPU's CR8.
#pragma once

#include "vmm/devices/device.h"

#define APIC_ADDRESS UINT64_C(0xfee00000)
enum { APIC_BYTES = 0x1000, APIC_LOCAL_VECTORS = 6 };

struct vector_set {
    uint64_t words[4];
};

struct apic {
    struct vector_set requested, in_service, level_triggered;
    uint32_t local_vectors[APIC_LOCAL_VECTORS]; // the timer's is the first
    uint32_t spurious, logical_destination, destination_format, command, command_destination;
    uint32_t timer_divider;
    uint64_t deadline_tsc; // The deadline as the guest wrote it, or 0 if the timer is not armed.
    uint64_t deadline_ns;  // The same on the monotonic clock, which jumps when the TSC does.
};

extern const struct field apic_fields[];

void apic_reset(struct apic *apic);
device_read apic_read;
device_write apic_write;

void apic_request(struct apic *apic, unsigned vector, bool is_level_triggered);
bool apic_has_interrupt(const struct machine *machine);
unsigned apic_take_interrupt(struct machine *machine);

// Handles a write to the register IA32_TSC_DEADLINE.
void apic_set_deadline(struct machine *machine, uint64_t deadline_tsc);
uint64_t apic_next_event_ns(const struct machine *machine);
void apic_settle(struct machine *machine);
