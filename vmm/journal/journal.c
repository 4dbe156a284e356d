#include "vmm/journal/journal.h"

#include "vmm/cpu/registers.h"
#include "vmm/journal/actions.h"
#include "vmm/journal/leak_kinds.h"
#include "vmm/journal/sources.h"

const char *const entry_names[ENTRY_KINDS] = {
    [ENTRY_WRITE] = "write", [ENTRY_REGISTER] = "register", [ENTRY_FAULT] = "fault",
    [ENTRY_SEED] = "seed",   [ENTRY_INPUT] = "input",       [ENTRY_MESSAGE] = "message",
    [ENTRY_LEAK] = "leak",   [ENTRY_FRAME] = "frame",       [ENTRY_CONTROL] = "control",
    [ENTRY_VARY] = "vary",
};

const char *const source_names[SOURCES] = {
    [SOURCE_RANDOM] = "random", [SOURCE_ASLR] = "aslr",         [SOURCE_CLOCK] = "clock",
    [SOURCE_PID] = "pid",       [SOURCE_SCHEDULE] = "schedule", [SOURCE_DIRORDER] = "dirorder",
    [SOURCE_MTIME] = "mtime",
};

bool entry_is_well_formed(uint64_t kind, uint64_t target, const void *data, size_t size) {
    switch (kind) {
    case ENTRY_REGISTER:
        return size == sizeof(struct register_change) && load64(data) <= GPR_COUNT;
    case ENTRY_FAULT:
        return fault_unpack(data, size, &(struct fault){0});
    case ENTRY_SEED:
        return size == 0;
    case ENTRY_FRAME:
        return size <= MAX_FRAME_BYTES;
    case ENTRY_CONTROL:
        return target < CONTROLS && size == sizeof(uint64_t);
    case ENTRY_LEAK:
        return target < LEAK_COUNT;
    case ENTRY_VARY:
        return target < SOURCES && size == sizeof(struct variation);
    default:
        return kind < ENTRY_KINDS;
    }
}
