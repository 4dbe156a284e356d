// The interpreter's main loop fetches blocks, executes them, counts instructions and delivers
// interrupts.
#pragma once

#include "vmm/engines/interp/cpu.h"

// As the engine's run(), on `cpu->registers`.
void interp_run(struct interp *cpu, uint64_t limit, struct engine_exit *exit);

// Shows a SYSCALL to the watch, which may end the run before it, and then to the board. Returns
// false if the board has answered it.
bool interp_begin_call(struct interp *cpu);

// Tells the board that the current instruction has returned to ring 3.
void interp_enter_process(struct interp *cpu);

// Tell the engine's watch, if there is one, of an event or of an access to memory.
void interp_notice(struct interp *cpu, enum watch_event event);
void interp_note_access(struct interp *cpu, uint64_t address, size_t size, unsigned right);

// An instruction that may run for long, such as REP MOVS, calls this now and then. If the
// `interrupted` hook asks to abandon the run, this does not return, and the run ends in the middle
// of the instruction.
void interp_abandon_if_asked(struct interp *cpu);
