// The rare cases of SSE arithmetic: other modes, special operands and unmasked exceptions.
#include "vmm/engines/interp/vector/number.h"

// One statement, so that the compiler can move none of its own arithmetic into the guest's mode.
#define UNDER_MXCSR(text) \
    __asm__ volatile("stmxcsr %[saved]; ldmxcsr %[mxcsr]; " text \
                     "; stmxcsr %[mxcsr]; ldmxcsr %[saved]" \
                     : [a] "+x"(a), [mxcsr] "+m"(mxcsr), [saved] "=m"(saved) \
                     : [b] "x"(b), [integer] "r"(b))

#define BY_SIZE(single_text, double_text) \
    if (size == 4) \
        UNDER_MXCSR(single_text); \
    else \
        UNDER_MXCSR(double_text)

static struct outcome run_on_host(uint32_t mode, enum operation operation, unsigned size,
                                  uint64_t a, uint64_t b) {
    uint32_t mxcsr = (mode & MXCSR_DEFINED & ~MXCSR_FLAGS) | MXCSR_MASKS, saved;
    switch (operation) {
    case ADD:
        BY_SIZE("addss %[b], %[a]", "addsd %[b], %[a]");
        break;
    case SUBTRACT:
        BY_SIZE("subss %[b], %[a]", "subsd %[b], %[a]");
        break;
    case MULTIPLY:
        BY_SIZE("mulss %[b], %[a]", "mulsd %[b], %[a]");
        break;
    case DIVIDE:
        BY_SIZE("divss %[b], %[a]", "divsd %[b], %[a]");
        break;
    case SQUARE_ROOT:
        BY_SIZE("sqrtss %[b], %[a]", "sqrtsd %[b], %[a]");
        break;
    case RESIZE:
        BY_SIZE("cvtss2sd %[b], %[a]", "cvtsd2ss %[b], %[a]");
        size = other_size(size);
        break;
    case FROM_INTEGER:
        BY_SIZE("cvtsi2ss %[integer], %[a]", "cvtsi2sd %[integer], %[a]");
        break;
    }
    return (struct outcome){a & size_mask(size), mxcsr & MXCSR_FLAGS};
}

// The same significand, between 1 and 2.
static uint64_t without_exponent(unsigned size, uint64_t x) {
    while (is_denormal(size, x))
        x = magnitude(size, x) << 1;
    return x % smallest_normal(size) | power_of_two(size, 0);
}

// Half of a large number. A small one beside it only decides whether the sum is exact.
static uint64_t halve_if_large(unsigned size, uint64_t x) {
    return magnitude(size, x) > power_of_two(size, 0) ? x - smallest_normal(size) : x;
}

// The "inexact" flag of an overflow or underflow, had the exponent no bounds.
static unsigned inexact_if_unbounded(uint32_t mode, enum operation operation, unsigned size,
                                     uint64_t a, uint64_t b) {
    bool is_sum = operation == ADD || operation == SUBTRACT;
    a = is_sum ? halve_if_large(size, a) : without_exponent(size, a);
    b = is_sum ? halve_if_large(size, b) : without_exponent(size, b);
    return run_on_host(mode & MXCSR_ROUNDING, operation, size, a, b).raised & MXCSR_INEXACT;
}

// The host runs with every exception masked, so it reports what a masked one would. An unmasked
// underflow differs in that even an exact tiny result raises it, as happens when flushing to zero.
struct outcome number_calculate(uint32_t mxcsr, enum operation operation, unsigned size, uint64_t a,
                                uint64_t b) {
    unsigned unmasked = unmasked_exceptions(mxcsr);
    uint32_t mode = mxcsr | (unmasked & MXCSR_UNDERFLOW ? MXCSR_FLUSH_TO_ZERO : 0);
    struct outcome outcome = run_on_host(mode, operation, size, a, b);
    if (outcome.raised & unmasked & (MXCSR_OVERFLOW | MXCSR_UNDERFLOW)) {
        outcome.raised &= ~MXCSR_INEXACT;
        outcome.raised |= inexact_if_unbounded(mode, operation, size, a, b);
    }
    return outcome;
}

// A fault on any lane's operands comes before every lane's result (SDM volume 1, section 11.5.3).
// A conversion with an MMX operand has by then taken over the x87 registers.
void number_fault(struct interp *cpu, const struct instruction *instruction, unsigned raised) {
    const unsigned of_operands = MXCSR_INVALID | MXCSR_DENORMAL | MXCSR_ZERO_DIVIDE;
    struct fpu *fpu = &cpu->registers->fpu;
    if (raised & of_operands & unmasked_exceptions(fpu->mxcsr))
        raised &= of_operands;
    fpu->mxcsr |= raised;
    if (has_operand(instruction, OPERAND_MMX))
        mmx_enter(fpu);
    bool has_handler = cpu->system->cr4 & CR4_OSXMMEXCPT;
    raise_exception(cpu, has_handler ? VECTOR_SIMD : VECTOR_INVALID_OPCODE, 0);
}

uint64_t number_round(unsigned size, uint64_t x, enum rounding rounding) {
    uint64_t sign = x & sign_bit(size), absolute = magnitude(size, x);
    int exponent = (int)(absolute >> fraction_bits(size)) - (int)exponent_bias(size);
    if (!absolute || exponent >= (int)fraction_bits(size))
        return x;
    if (exponent < 0) {
        bool is_one = rounds_away(rounding, sign, false, absolute, power_of_two(size, -1));
        return sign | (is_one ? power_of_two(size, 0) : 0);
    }
    uint64_t unit = smallest_normal(size) >> exponent, rest = x & (unit - 1);
    bool is_away = rest && rounds_away(rounding, sign, x & unit, rest, unit / 2);
    return x - rest + (is_away ? unit : 0); // a carry goes into the exponent, as it should
}
