#include "vmm/linux/pc.h"

#include "vmm/machine.h"

const struct field pc_fields[] = {
    FIELD_INLINE(struct pc, cpu, cpu_fields),
    FIELD_INLINE(struct pc, system, system_cpu_fields),
    FIELD(struct pc, memory_bytes),
    FIELD(struct pc, is_booted),
    FIELD(struct pc, boot_random),
    FIELD(struct pc, disk_bytes),
    FIELD(struct pc, disk_hash),
    FIELD_STRUCT(struct pc, apic, apic_fields),
    FIELD_STRUCT(struct pc, io_apic, io_apic_fields),
    FIELD_STRUCT(struct pc, rtc, rtc_fields),
    FIELD_STRUCT(struct pc, serial, serial_fields),
    FIELD_STRUCT(struct pc, block, virtio_block_fields),
    FIELD_STRUCT(struct pc, console, console_fields),
    FIELD_STRUCT(struct pc, mailbox, mailbox_fields),
    {0},
};

void pc_reset(struct pc *pc, uint64_t memory_bytes) {
    *pc = (struct pc){.memory_bytes = memory_bytes, .boot_random = random_stream(0, "boot")};
    cpu_reset(&pc->cpu);
    apic_reset(&pc->apic);
    io_apic_reset(&pc->io_apic);
    virtio_block_reset(&pc->block);
}

uint64_t pc_ram_end(const struct pc *pc) {
    if (pc->memory_bytes <= DEVICE_GAP_START)
        return pc->memory_bytes;
    return pc->memory_bytes - DEVICE_GAP_START + DEVICE_GAP_END;
}

void linux_console_tail(const struct machine *machine, struct buffer *text) {
    console_tail(&machine->state.pc.console, text);
}
