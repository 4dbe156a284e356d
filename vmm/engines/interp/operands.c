// Integer operands of any kind, for the instructions that are too rare to specialise.
#include "vmm/engines/interp/cpu.h"

uint64_t get_operand(struct interp *cpu, const struct instruction *instruction, unsigned n) {
    return get_as(cpu, instruction, n, instruction->operands[n].kind, instruction->operands[n].size,
                  RIGHT_READ);
}

uint64_t get_for_update(struct interp *cpu, const struct instruction *instruction, unsigned n) {
    return get_as(cpu, instruction, n, instruction->operands[n].kind, instruction->operands[n].size,
                  RIGHT_WRITE);
}

void put_operand(struct interp *cpu, const struct instruction *instruction, unsigned n,
                 uint64_t value) {
    put_as(cpu, instruction, n, instruction->operands[n].kind, instruction->operands[n].size,
           value);
}
