// Entering a kernel through its interrupt descriptor table.
#pragma once

#include "vmm/engines/interp/cpu.h"

// Not a vector: it takes a program's SYSCALL out to the VMM the way an exception goes.
enum { PROGRAM_SYSCALL = 256 };

handler raise_invalid_opcode;

enum interrupt_origin { FROM_DEVICE, FROM_INSTRUCTION, FROM_TRAP, FROM_FAULT };

// Pushes a frame with the present RIP and jumps to the handler, or faults having changed nothing.
void enter_interrupt(struct interp *cpu, unsigned vector, enum interrupt_origin origin,
                     uint64_t error_code);

// Delivers `cpu->exception`, or the double fault that it has become. False on a triple fault.
bool deliver_exception(struct interp *cpu);
