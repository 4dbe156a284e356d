// Delivers interrupts and exceptions to a guest's kernel, through its interrupt descriptor table.
#pragma once

#include "vmm/engines/interp/cpu.h"

// This is no real vector. It lets a program's SYSCALL leave the interpreter by the same path as an
// exception.
enum { PROGRAM_SYSCALL = 256 };

handler raise_invalid_opcode;

enum interrupt_origin { FROM_DEVICE, FROM_INSTRUCTION, FROM_TRAP, FROM_FAULT };

// Pushes a frame with the present RIP and jumps to the handler, or faults having changed nothing.
void enter_interrupt(struct interp *cpu, unsigned vector, enum interrupt_origin origin,
                     uint64_t error_code);

// Delivers `cpu->exception`, or the double fault that it has become. False on a triple fault.
bool deliver_exception(struct interp *cpu);
