#include "vmm/devices/serial.h"

#include "vmm/devices/pc.h"

#include <linux/serial_reg.h>

#define OWN(member) FIELD(struct serial, member)
const struct field serial_fields[] = {
    OWN(divisor),  OWN(interrupt_enable), OWN(line_control), OWN(modem_control), OWN(scratch),
    OWN(has_fifo), OWN(has_emptied),      OWN(has_received), OWN(has_rung),      OWN(reserved),
    {0},
};

static uint8_t interrupt_cause(const struct serial *serial) {
    if (serial->has_received && serial->interrupt_enable & UART_IER_RDI)
        return UART_IIR_RDI;
    if (serial->has_emptied && serial->interrupt_enable & UART_IER_THRI)
        return UART_IIR_THRI;
    if (serial->has_rung && serial->interrupt_enable & UART_IER_MSI)
        return UART_IIR_MSI;
    return UART_IIR_NO_INT;
}

static void update_line(struct serial_port port) {
    io_apic_set_line(port.machine, port.line, interrupt_cause(port.state) != UART_IIR_NO_INT);
}

static void set_emptied(struct serial_port port, bool has_emptied) {
    port.state->has_emptied = has_emptied;
    update_line(port);
}

static void set_received(struct serial_port port, bool has_received) {
    port.state->has_received = has_received;
    update_line(port);
}

void serial_port_receive(struct serial_port port) {
    set_received(port, true);
}

void serial_port_ring(struct serial_port port) {
    port.state->has_rung = true;
    update_line(port);
}

static uint8_t read_modem_status(struct serial_port port) {
    const uint8_t lines = UART_MSR_DCD | UART_MSR_DSR | UART_MSR_CTS;
    if (!port.state->has_rung)
        return lines;
    port.state->has_rung = false;
    update_line(port);
    return lines | UART_MSR_TERI;
}

static bool is_divisor(const struct serial *serial, uint64_t offset) {
    return serial->line_control & UART_LCR_DLAB && offset < sizeof serial->divisor;
}

static uint8_t identify_interrupt(struct serial_port port) {
    uint8_t cause = interrupt_cause(port.state);
    if (cause == UART_IIR_THRI)
        set_emptied(port, false);
    return (port.state->has_fifo ? 0xc0 : 0) | cause;
}

uint64_t serial_port_read(struct serial_port port, uint64_t offset, unsigned size) {
    const struct serial *serial = port.state;
    if (size != 1)
        return UINT64_MAX;
    if (is_divisor(serial, offset))
        return serial->divisor[offset];
    switch (offset) {
    case UART_RX:
        set_received(port, false);
        return 0;
    case UART_IER:
        return serial->interrupt_enable;
    case UART_IIR:
        return identify_interrupt(port);
    case UART_LCR:
        return serial->line_control;
    case UART_MCR:
        return serial->modem_control;
    case UART_LSR:
        return UART_LSR_THRE | UART_LSR_TEMT | (serial->has_received ? UART_LSR_DR : 0);
    case UART_MSR:
        return read_modem_status(port);
    case UART_SCR:
        return serial->scratch;
    default:
        return 0;
    }
}

static void transmit(struct serial_port port, uint8_t byte) {
    set_emptied(port, false);
    if (port.send && !(port.state->modem_control & UART_MCR_LOOP))
        port.send(port.machine, byte);
    set_emptied(port, true);
}

// Enabling the interrupt while the transmitter is empty, as it always is, raises it.
static void enable_interrupts(struct serial_port port, uint8_t enabled) {
    struct serial *serial = port.state;
    bool is_new = enabled & ~serial->interrupt_enable & UART_IER_THRI;
    serial->interrupt_enable = enabled & 0x0f;
    set_emptied(port, serial->has_emptied || is_new);
}

void serial_port_write(struct serial_port port, uint64_t offset, unsigned size, uint64_t value) {
    struct serial *serial = port.state;
    if (size != 1)
        return;
    if (is_divisor(serial, offset))
        serial->divisor[offset] = value;
    else if (offset == UART_TX)
        transmit(port, value);
    else if (offset == UART_IER)
        enable_interrupts(port, value);
    else if (offset == UART_FCR)
        serial->has_fifo = value & UART_FCR_ENABLE_FIFO;
    else if (offset == UART_LCR)
        serial->line_control = value;
    else if (offset == UART_MCR)
        serial->modem_control = value & 0x1f;
    else if (offset == UART_SCR)
        serial->scratch = value;
}

static struct serial_port console_port(struct machine *machine) {
    return (struct serial_port){machine, &machine_pc(machine)->serial, SERIAL_LINE, console_put};
}

uint64_t serial_read(struct machine *machine, uint64_t offset, unsigned size) {
    return serial_port_read(console_port(machine), offset, size);
}

void serial_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    serial_port_write(console_port(machine), offset, size, value);
}
