#include "vmm/engines/interp/debug.h"

enum { BREAKPOINTS = 4 };
enum condition { ON_EXECUTE, ON_WRITE, ON_PORT, ON_READ_OR_WRITE, DISABLED };

static enum condition condition_of(const struct interp *cpu, unsigned n) {
    return cpu->system->dr7 >> 2 * n & 3 ? cpu->system->dr7 >> (16 + 4 * n) & 3 : DISABLED;
}

bool debug_watches_page(const struct interp *cpu, uint64_t address) {
    for (unsigned n = 0; cpu->system->dr7 & DR7_ENABLES && n < BREAKPOINTS; n++)
        if (condition_of(cpu, n) != DISABLED &&
            page_floor(cpu->system->breakpoints[n]) == page_floor(address))
            return true;
    return false;
}

void debug_note_access(struct interp *cpu, uint64_t address, size_t size, bool writes) {
    static const uint64_t lengths[] = {1, 2, 8, 4};
    for (unsigned n = 0; cpu->system->dr7 & DR7_ENABLES && n < BREAKPOINTS; n++) {
        uint64_t length = lengths[cpu->system->dr7 >> (18 + 4 * n) & 3],
                 start = cpu->system->breakpoints[n] & -length;
        bool applies = condition_of(cpu, n) == ON_READ_OR_WRITE ||
                       (writes && condition_of(cpu, n) == ON_WRITE);
        if (applies && (address - start < length || start - address < size))
            cpu->debug_hits |= 1 << n;
    }
}

uint64_t debug_breakpoints_here(const struct interp *cpu) {
    uint64_t hits = 0;
    for (unsigned n = 0; n < BREAKPOINTS; n++)
        if (condition_of(cpu, n) == ON_EXECUTE && cpu->system->breakpoints[n] == cpu->gpr[RIP])
            hits |= 1 << n;
    return hits;
}
