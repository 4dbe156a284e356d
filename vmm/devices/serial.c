#include "vmm/devices/serial.h"

#include "vmm/machine.h"

#include <linux/serial_reg.h>

#define OWN(member) FIELD(struct serial, member)
const struct field serial_fields[] = {
    OWN(divisor), OWN(interrupt_enable), OWN(line_control), OWN(modem_control),
    OWN(scratch), OWN(has_fifo),         OWN(has_emptied),  {0},
};

static bool is_interrupting(const struct serial *serial) {
    return serial->has_emptied && serial->interrupt_enable & UART_IER_THRI;
}

static void set_emptied(struct machine *machine, bool has_emptied) {
    struct serial *serial = &machine->state.pc.serial;
    serial->has_emptied = has_emptied;
    io_apic_set_line(machine, SERIAL_LINE, is_interrupting(serial));
}

static bool is_divisor(const struct serial *serial, uint64_t offset) {
    return serial->line_control & UART_LCR_DLAB && offset < sizeof serial->divisor;
}

static uint8_t identify_interrupt(struct machine *machine) {
    const struct serial *serial = &machine->state.pc.serial;
    uint8_t fifo_bits = serial->has_fifo ? 0xc0 : 0;
    if (!is_interrupting(serial))
        return fifo_bits | UART_IIR_NO_INT;
    set_emptied(machine, false);
    return fifo_bits | UART_IIR_THRI;
}

uint64_t serial_read(struct machine *machine, uint64_t offset, unsigned size) {
    const struct serial *serial = &machine->state.pc.serial;
    if (size != 1)
        return UINT64_MAX;
    if (is_divisor(serial, offset))
        return serial->divisor[offset];
    switch (offset) {
    case UART_IER:
        return serial->interrupt_enable;
    case UART_IIR:
        return identify_interrupt(machine);
    case UART_LCR:
        return serial->line_control;
    case UART_MCR:
        return serial->modem_control;
    case UART_LSR:
        return UART_LSR_THRE | UART_LSR_TEMT;
    case UART_MSR:
        return UART_MSR_DCD | UART_MSR_DSR | UART_MSR_CTS;
    case UART_SCR:
        return serial->scratch;
    default:
        return 0;
    }
}

static void transmit(struct machine *machine, uint8_t byte) {
    set_emptied(machine, false);
    if (!(machine->state.pc.serial.modem_control & UART_MCR_LOOP))
        console_put(machine, byte);
    set_emptied(machine, true);
}

// Enabling the interrupt while the transmitter is empty, as it always is, raises it.
static void enable_interrupts(struct machine *machine, uint8_t enabled) {
    struct serial *serial = &machine->state.pc.serial;
    bool is_new = enabled & ~serial->interrupt_enable & UART_IER_THRI;
    serial->interrupt_enable = enabled & 0x0f;
    set_emptied(machine, serial->has_emptied || is_new);
}

void serial_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    struct serial *serial = &machine->state.pc.serial;
    if (size != 1)
        return;
    if (is_divisor(serial, offset))
        serial->divisor[offset] = value;
    else if (offset == UART_TX)
        transmit(machine, value);
    else if (offset == UART_IER)
        enable_interrupts(machine, value);
    else if (offset == UART_FCR)
        serial->has_fifo = value & UART_FCR_ENABLE_FIFO;
    else if (offset == UART_LCR)
        serial->line_control = value;
    else if (offset == UART_MCR)
        serial->modem_control = value & 0x1f;
    else if (offset == UART_SCR)
        serial->scratch = value;
}
