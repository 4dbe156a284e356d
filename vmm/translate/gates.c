#include "vmm/translate/context.h"

#include "vmm/base/allocate.h"

enum {
    OP_PUSH = 0x50,
    OP_POP = 0x58,
    OP_RETURN = 0xc3,
    OP_LOAD_VECTOR = 0x0f10,
    OP_STORE_VECTOR = 0x0f11,
    OP_MXCSR = 0x0fae
};
enum { LOAD_MXCSR = 2, STORE_MXCSR = 3 };

static const uint8_t kept_for_c[] = {RBX, RBP, R12, R13, R14, R15};

static void move_general_registers(struct emitter *out, uint32_t opcode) {
    for (unsigned number = 0; number < GPR_COUNT; number++)
        if (host_register_of[number] != IN_MEMORY)
            emit(out, WIDE | opcode, host_register_of[number],
                 at_offset(RSP, (int32_t)(offsetof(struct context, cpu.gpr) +
                                          number * sizeof(uint64_t))));
    emit(out, WIDE | opcode, BUDGET, CONTEXT(budget));
}

static void move_vectors(struct emitter *out, uint32_t opcode, struct place context_vectors) {
    emit_move(out, POINTER, context_vectors);
    for (unsigned number = 0; number < 16; number++)
        emit(out, opcode, number, at_offset(POINTER, (int32_t)number * 16));
}

static void emit_enter(struct emitter *out) {
    for (size_t i = 0; i < COUNT_OF(kept_for_c); i++)
        emit_short(out, OP_PUSH, kept_for_c[i]);
    emit(out, WIDE | OP_STORE, RSP, at_offset(RDI, offsetof(struct context, host_stack)));
    emit_move(out, RSP, in_register(RDI));
    emit_move(out, SCRATCH, in_register(RSI));
    move_general_registers(out, OP_LOAD);
    emit(out, 0xff, 4, in_register(SCRATCH)); // jmp
}

static void emit_leave(struct emitter *out) {
    move_general_registers(out, OP_STORE);
    emit_byte_arithmetic(out, ALU_CMP, CONTEXT(vector_state), VECTORS_LOADED);
    uint8_t *skip = emit_jump(out, IF_UNEQUAL, NULL);
    move_vectors(out, OP_STORE_VECTOR, CONTEXT(vectors));
    emit(out, OP_MXCSR, STORE_MXCSR, CONTEXT(guest_mxcsr));
    emit(out, OP_MXCSR, LOAD_MXCSR, CONTEXT(host_mxcsr));
    aim(skip, out->at);
    emit_move(out, RSP, CONTEXT(host_stack));
    for (size_t i = COUNT_OF(kept_for_c); i-- > 0;)
        emit_short(out, OP_POP, kept_for_c[i]);
    emit_short(out, OP_RETURN, 0);
}

// It is called, so the context is one word further up.
#define CALLERS(member) at_offset(RSP, offsetof(struct context, member) + sizeof(void *))

static void emit_load_vectors(struct emitter *out) {
    move_vectors(out, OP_LOAD_VECTOR, CALLERS(vectors));
    emit(out, OP_MXCSR, STORE_MXCSR, CALLERS(host_mxcsr));
    emit(out, OP_MXCSR, LOAD_MXCSR, CALLERS(guest_mxcsr));
    emit_byte_arithmetic(out, ALU_ADD, CALLERS(vector_state), VECTORS_LOADED - VECTORS_IN_MEMORY);
    emit_short(out, OP_RETURN, 0);
}

void gates_emit(struct gates *gates, struct emitter *out) {
    memcpy(&gates->enter, &out->at, sizeof gates->enter);
    emit_enter(out);
    gates->leave_to_target = out->at;
    emit_constant(out, SCRATCH, LEAVE_TO_TARGET);
    gates->leave = out->at;
    emit_leave(out);
    gates->load_vectors = out->at;
    emit_load_vectors(out);
}
