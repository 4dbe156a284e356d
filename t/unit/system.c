// The CPU as a kernel sees it, on a board that has nothing but one interrupt line. Each run is also
// made in ways that a guest must not notice, and must end in the same state.
#include "t/unit/unit.h"
#include "vmm/base/allocate.h"
#include "vmm/engines/soft/cache.h"
#include "vmm/machine/host.h"

// Physical and linear addresses are equal until a test changes the page table.
#define TOP_TABLE 0x1000
#define PAGE_TABLE 0x4000
#define GDT 0x5000
#define IDT 0x6000
#define TASK 0x7000
#define HANDLERS 0x8000
#define START 0x10000
#define ROUTINE 0x12000
#define DATA 0x20000
#define OTHER 0x21000
#define ALIAS 0x22000
#define STACK 0x31000
#define KERNEL_STACK 0x41000
#define SPARE_STACK 0x51000
#define UPPER 0xffff800000000000
#define ENTRY(address) (PAGE_TABLE + (address) / 0x1000 * 8)

#define QUOTE(text) #text
#define AT(address) QUOTE(address)

enum { RAM_BYTES = 4 << 20, HANDLER_BYTES = 16, DEVICE_VECTOR = 0x40, MOST_STEPS = 100000 };
enum { PRESENT = 1, WRITABLE = 2, USER = 4, ACCESSED = 0x20, DIRTY = 0x40, LARGE = 0x80, OPEN = 7 };
enum { WAS_PRESENT = 1, BY_WRITE = 2, BY_USER = 4, RESERVED_BIT = 8, BY_FETCH = 16 };
enum { KERNEL_GATE = 0x8e, USER_GATE = 0xee, ABSENT_GATE = 0x0e, TRAP_GATE = 0x8f };
enum { DR6_CAUSES = 0x400f, DR6_STEP = 0x4000 };
#define NO_EXECUTE (UINT64_C(1) << 63)

struct code {
    const uint8_t *start, *end;
};

// Guest code in Intel's syntax. It may use the labels 2 to 7.
#define CODE(text) \
    ({ \
        struct code assembled; \
        __asm__(".pushsection .rodata; .intel_syntax noprefix; 8: " text \
                "; 9: .att_syntax; .popsection; lea 8b(%%rip), %0; lea 9b(%%rip), %1" \
                : "=r"(assembled.start), "=r"(assembled.end)); \
        assembled; \
    })

struct rig {
    struct engine *engine;
    struct {
        struct cpu cpu;
        struct system_cpu system;
        uint64_t steps, steps_at_port, has_interrupt, has_shut_down;
    } state;
};

static struct host host;
static struct rig rig;

static uint64_t ram_end(const struct machine *machine) {
    (void)machine;
    return RAM_BYTES;
}

static void raise_line(struct machine *machine, enum space space, uint64_t address, unsigned size,
                       uint64_t value) {
    (void)space, (void)address, (void)size, (void)value;
    struct rig *self = (struct rig *)machine;
    self->state.has_interrupt = true;
    self->state.steps_at_port = self->state.steps;
}

static bool has_interrupt(const struct machine *machine) {
    return ((const struct rig *)machine)->state.has_interrupt;
}

static unsigned take_interrupt(struct machine *machine) {
    ((struct rig *)machine)->state.has_interrupt = false;
    return DEVICE_VECTOR;
}

static void count(void *self, uint64_t steps) {
    ((struct rig *)self)->state.steps += steps;
}

static bool carry_on(void *self, const struct cpu *sample) {
    (void)self, (void)sample;
    return false;
}

static enum call_start begin_call(struct machine *machine) {
    (void)machine;
    return START_PLAINLY;
}

static bool enter_process(struct machine *machine) {
    (void)machine;
    return false;
}

static void begin_run(struct machine *machine) {
    (void)machine;
}

static void plug_in(struct rig *self, const char *engine_name) {
    static const struct board board = {.ram_end = ram_end,
                                       .write = raise_line,
                                       .has_interrupt = has_interrupt,
                                       .take_interrupt = take_interrupt,
                                       .begin_call = begin_call,
                                       .enter_process = enter_process,
                                       .begin_run = begin_run};
    self->engine = host_create_engine(&host, engine_name, true, &(struct error){0});
    self->engine->board = &board;
    self->engine->system = &self->state.system;
    self->engine->hooks =
        (struct engine_hooks){.context = self, .interrupted = carry_on, .count = count};
}

static store_id commit(struct rig *self) {
    self->engine->operations->release_cpu(self->engine);
    return self->engine->operations->commit(self->engine);
}

static void copy_rig(struct rig *to, struct rig *from, const char *engine_name) {
    store_id root = commit(from);
    to->state = from->state;
    plug_in(to, engine_name);
    to->engine->operations->checkout(to->engine, root);
}

static void put_bytes(uint64_t address, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++, address++)
        rig.engine->operations->write_page(rig.engine, address / PAGE_BYTES,
                                           true)[address % PAGE_BYTES] = ((uint8_t *)bytes)[i];
}

static void put(uint64_t address, uint64_t value) {
    put_bytes(address, &value, sizeof value);
}

static void place(uint64_t address, struct code code) {
    put_bytes(address, code.start, code.end - code.start);
}

static uint64_t get(uint64_t address) {
    return load64(rig.engine->operations->read_page(rig.engine, address / PAGE_BYTES) +
                  address % PAGE_BYTES);
}

static uint64_t handler_of(uint64_t vector) {
    return HANDLERS + vector * HANDLER_BYTES;
}

static void set_gate(uint64_t vector, uint64_t kind, uint64_t stack_number) {
    put(IDT + 16 * vector,
        handler_of(vector) | KERNEL_CODE << 16 | stack_number << 32 | kind << 40);
}

// Ring 0 at START, with interrupts off. Every handler halts.
static int set_up(void **unused) {
    (void)unused;
    host_start(&host);
    rig = (struct rig){0};
    plug_in(&rig, "soft");
    for (uint64_t table = TOP_TABLE; table < PAGE_TABLE; table += PAGE_BYTES)
        put(table, (table + PAGE_BYTES) | OPEN);
    for (uint64_t page = PAGE_BYTES; page < SPARE_STACK; page += PAGE_BYTES)
        put(ENTRY(page), page | OPEN);
    put(GDT + KERNEL_CODE, 0x00af9b000000ffff);
    put(GDT + KERNEL_DATA, 0x00cf93000000ffff);
    put(GDT + (USER_DATA & ~3), 0x00cff3000000ffff);
    put(GDT + (USER_CODE & ~3), 0x00affb000000ffff);
    put(TASK + 4, KERNEL_STACK);
    put(TASK + 36, SPARE_STACK);
    for (unsigned vector = 0; vector <= DEVICE_VECTOR; vector++) {
        set_gate(vector, KERNEL_GATE, 0);
        place(handler_of(vector), CODE("hlt"));
    }
    struct system_cpu *system = &rig.state.system;
    system_cpu_reset(system, TOP_TABLE);
    system->gdt = (struct table_register){.base = GDT, .limit = 0x37};
    system->idt = (struct table_register){.base = IDT, .limit = 16 * DEVICE_VECTOR + 15};
    system->task = (struct table_register){.base = TASK, .limit = 103};
    system->cr0 |= CR0_WP;
    system->cr4 |= CR4_OSFXSR;
    system->efer |= EFER_NXE | EFER_SCE;
    cpu_reset(&rig.state.cpu);
    return 0;
}

static int tear_down(void **unused) {
    (void)unused;
    rig.engine->operations->destroy(rig.engine);
    host_finish(&host);
    return 0;
}

static bool has_ended(const struct rig *self) {
    return self->state.has_shut_down ||
           (self->state.system.is_halted &&
            !(self->state.has_interrupt && self->state.cpu.rflags & FLAG_IF));
}

enum disturbance { NOTHING, COMMIT, NEW_ENGINE };

static void run_to_end(struct rig *self, uint64_t stride, enum disturbance disturbance) {
    while (!has_ended(self)) {
        struct engine_exit exit;
        struct engine *engine = self->engine;
        uint64_t before = self->state.steps;
        assert_true(
            engine->operations->run(engine, &self->state.cpu, stride, &exit, &(struct error){0}));
        assert_in_range(self->state.steps, before + 1, min64(before + stride, MOST_STEPS - 1));
        self->state.has_shut_down = exit.kind == EXIT_SHUTDOWN;
        if (disturbance == COMMIT)
            commit(self);
        if (disturbance == NEW_ENGINE) {
            copy_rig(self, self, "soft");
            engine->operations->destroy(engine);
        }
    }
}

// Goes on to a halt. The rig's own engine keeps its caches from one call to the next.
static void resume(void) {
    static const struct {
        const char *engine_name;
        uint64_t stride;
        enum disturbance disturbance;
    } ways[] = {{"interp", MOST_STEPS, NOTHING},
                {"interp", 1, NOTHING},
                {"soft", 1, NOTHING},
                {"soft", 1, COMMIT},
                {"soft", 3, COMMIT},
                {"soft", 1, NEW_ENGINE}};
    struct rig others[COUNT_OF(ways)];
    rig.state.system.is_halted = false;
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        copy_rig(&others[i], &rig, ways[i].engine_name);
    run_to_end(&rig, MOST_STEPS, NOTHING);
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        run_to_end(&others[i], ways[i].stride, ways[i].disturbance);
        assert_int_equal(commit(&others[i]), commit(&rig));
        assert_memory_equal(&others[i].state, &rig.state, sizeof rig.state);
        others[i].engine->operations->destroy(others[i].engine);
    }
}

static void prepare(unsigned ring, uint64_t rip) {
    rig.state.system.cs = ring ? USER_CODE : KERNEL_CODE;
    rig.state.system.ss = ring ? USER_DATA : KERNEL_DATA;
    rig.state.system.is_halted = false;
    rig.state.cpu.rip = rip;
    rig.state.cpu.gpr[RSP] = STACK;
    rig.state.cpu.rflags = FLAG_FIXED;
    rig.state.steps = 0;
}

static void start_in_ring(unsigned ring) {
    prepare(ring, START);
    resume();
}

// The interpreter and two soft engines, which share translations, must agree at every stop.
static void run_side_by_side(uint64_t stride, bool fills_cache) {
    struct rig rigs[3];
    for (size_t i = 0; i < COUNT_OF(rigs); i++)
        copy_rig(&rigs[i], &rig, i ? "soft" : "interp");
    rigs[2].engine->translates_all = true;
    for (unsigned stops = 1; !has_ended(&rigs[0]); stops++) {
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            struct engine_exit exit;
            assert_true(rigs[i].engine->operations->run(rigs[i].engine, &rigs[i].state.cpu, stride,
                                                        &exit, &(struct error){0}));
            assert_int_not_equal(exit.kind, EXIT_SHUTDOWN);
            assert_memory_equal(&rigs[i].state, &rigs[0].state, sizeof rig.state);
        }
        assert_in_range(rigs[0].state.steps, 1, MOST_STEPS);
        if (fills_cache && host.translations && stops % 16 == 0)
            host.translations->hot.at = host.translations->cold.at; // past the end of its half
    }
    for (size_t i = COUNT_OF(rigs); i-- > 0;) {
        assert_int_equal(commit(&rigs[i]), commit(&rigs[0]));
        rigs[i].engine->operations->destroy(rigs[i].engine);
    }
}

// Ring 0 is translated only in the upper half of the addresses, which here mirrors the lower.
static void run_in_upper_half(struct code code) {
    put(TOP_TABLE + PAGE_BYTES / 2, (TOP_TABLE + PAGE_BYTES) | OPEN);
    place(START, code);
    prepare(0, UPPER + START);
    run_side_by_side(1, false);
    run_side_by_side(7, false);
    run_side_by_side(53, true);
    run_side_by_side(MOST_STEPS, false);
    run_to_end(&rig, MOST_STEPS, NOTHING);
    assert_true(!host.translations || translations_made(host.translations) > 0);
}

static void run_in_ring(unsigned ring, struct code code) {
    place(START, code);
    start_in_ring(ring);
}

#define KERNEL(text) run_in_ring(0, CODE(text "; hlt"))
#define UPPER_KERNEL(text) run_in_upper_half(CODE(text "; hlt"))
#define PROCESS(text) run_in_ring(3, CODE(text "; ud2"))
#define GPR(name) rig.state.cpu.gpr[name]

// What the CPU pushed, counted from the top of the frame.
enum { SAVED_SS = 1, SAVED_RSP, SAVED_FLAGS, SAVED_CS, SAVED_RIP, ERROR_CODE };

static uint64_t frame(uint64_t slot) {
    return get(((GPR(RSP) + 40 + 15) & -16) - 8 * slot);
}

#define assert_no_exception() assert_in_range(rig.state.cpu.rip, START, ROUTINE)
#define assert_vector(vector) assert_int_equal(rig.state.cpu.rip, handler_of(vector) + 1)
#define assert_fault(vector, code) \
    do { \
        assert_vector(vector); \
        assert_int_equal(frame(ERROR_CODE), code); \
    } while (0)
#define assert_page_fault(address, code) \
    do { \
        assert_fault(VECTOR_PAGE_FAULT, code); \
        assert_int_equal(rig.state.system.cr2, address); \
    } while (0)

#define TEST(name) static void name(void **unused __attribute__((unused)))

// clang-format off
TEST(accessed_and_dirty_bits) {
    KERNEL("mov rax, [" AT(DATA) "]");
    assert_int_equal(get(ENTRY(DATA)), DATA | OPEN | ACCESSED);
    assert_int_equal(get(ENTRY(START)), START | OPEN | ACCESSED);
    assert_int_equal(get(ENTRY(OTHER)), OTHER | OPEN);
    KERNEL("mov rax, [" AT(DATA) "]; mov [" AT(DATA) "], rax");
    assert_int_equal(get(ENTRY(DATA)), DATA | OPEN | ACCESSED | DIRTY);
    for (uint64_t table = TOP_TABLE; table < PAGE_TABLE; table += PAGE_BYTES)
        assert_int_equal(get(table) & (ACCESSED | DIRTY), ACCESSED);
}

TEST(bits_cleared_without_invlpg_are_set_again) {
    GPR(RSI) = ENTRY(DATA);
    KERNEL("mov ecx, 200; 2: mov [" AT(DATA) "], ecx; add rbx, [rsi]; and byte ptr [rsi], 7;"
           "mov eax, [" AT(DATA) "]; add rdx, [rsi]; dec ecx; jnz 2b");
    assert_int_equal(GPR(RBX), 200 * (DATA | OPEN | ACCESSED | DIRTY));
    assert_int_equal(GPR(RDX), 200 * (DATA | OPEN | ACCESSED));
}

TEST(large_pages) {
    const uint64_t entry = PAGE_TABLE - PAGE_BYTES + 8;
    put(entry, 0x200000 | OPEN | LARGE);
    KERNEL("mov qword ptr [0x3ffff8], 5");
    assert_int_equal(get(0x3ffff8), 5);
    assert_int_equal(get(entry), 0x200000 | OPEN | LARGE | ACCESSED | DIRTY);
    put(entry, 0x202000 | OPEN | LARGE);
    start_in_ring(0);
    assert_page_fault(0x3ffff8, WAS_PRESENT | BY_WRITE | RESERVED_BIT);
}

TEST(no_execute) {
    place(ROUTINE, CODE("inc ebx; ret"));
    GPR(RDI) = ROUTINE;
    KERNEL("call rdi; bts qword ptr [" AT(ENTRY(ROUTINE)) "], 63; mov al, [rdi]; call rdi");
    assert_page_fault(ROUTINE, WAS_PRESENT | BY_FETCH);
    assert_int_equal(frame(SAVED_RIP), ROUTINE);
    assert_int_equal(GPR(RBX), 1);
    KERNEL("mov al, [rdi]; mov ecx, 0xc0000080; rdmsr; btr eax, 11; wrmsr; mov al, [rdi]");
    assert_page_fault(ROUTINE, WAS_PRESENT | RESERVED_BIT);
}

TEST(write_protection) {
    put(ENTRY(DATA), DATA | PRESENT | USER);
    GPR(RDI) = DATA;
    KERNEL("inc qword ptr [rdi]");
    assert_page_fault(DATA, WAS_PRESENT | BY_WRITE);
    assert_false(get(ENTRY(DATA)) & DIRTY);
    KERNEL("mov rax, cr0; btr eax, 16; mov cr0, rax; inc qword ptr [rdi];"
           "bts eax, 16; mov cr0, rax; inc qword ptr [rdi]");
    assert_page_fault(DATA, WAS_PRESENT | BY_WRITE);
    rig.state.system.cr0 &= ~CR0_WP;
    PROCESS("inc qword ptr [rdi]");
    assert_page_fault(DATA, WAS_PRESENT | BY_WRITE | BY_USER);
    assert_int_equal(get(DATA), 1);
}

TEST(a_kernel_page_is_closed_to_a_process) {
    put(ENTRY(DATA), DATA | PRESENT | WRITABLE);
    GPR(RDI) = DATA;
    KERNEL("mov [rdi], al; push 0x2b; push " AT(STACK) "; push 2; push 0x33; lea rax, [rip + 2f];"
           "push rax; iretq; 2: mov al, [rdi]");
    assert_page_fault(DATA, WAS_PRESENT | BY_USER);
}

TEST(an_entry_changed_without_invlpg_counts_at_once) {
    put(DATA, 1);
    put(OTHER, 1000);
    GPR(RSI) = ENTRY(DATA);
    KERNEL("mov ecx, 200; 2: add rbx, [" AT(DATA) "]; xor dword ptr [rsi], 0x1000; dec ecx; jnz 2b;"
           "mov al, [" AT(DATA) "]; and byte ptr [rsi], 0xfe; mov al, [" AT(DATA) "]");
    assert_int_equal(GPR(RBX), 100100);
    assert_page_fault(DATA, 0);
}

TEST(a_page_that_becomes_a_page_table) {
    put(OTHER, 7);
    put(ALIAS, 8);
    KERNEL("mov qword ptr [" AT(DATA) "], " AT(OTHER) " + 1; mov qword ptr [0x3008], " AT(DATA) " + 1;"
           "mov rax, [0x200000]; mov qword ptr [" AT(DATA) "], " AT(ALIAS) " + 1; mov rbx, [0x200000];"
           "mov qword ptr [0x3008], 0; mov rcx, [0x200000]");
    assert_int_equal(GPR(RAX), 7);
    assert_int_equal(GPR(RBX), 8);
    assert_page_fault(0x200000, 0);
}

TEST(code_that_remaps_its_own_page) {
    place(ROUTINE, CODE("mov qword ptr [" AT(ENTRY(START)) "], 0; mov eax, 2; hlt"));
    KERNEL("mov qword ptr [" AT(ENTRY(START)) "], " AT(ROUTINE) " + 1; mov eax, 1");
    assert_int_equal(GPR(RAX), 2);
}

TEST(aliases_agree_across_copy_on_write) {
    put(ENTRY(ALIAS), DATA | OPEN);
    put(DATA, 1);
    put(OTHER, 1); // the store keeps the two as one page
    KERNEL("mov rax, [" AT(ALIAS) "]; mov rax, [" AT(OTHER) "]; inc qword ptr [" AT(DATA) "];"
           "mov rbx, [" AT(ALIAS) "]; inc qword ptr [" AT(ALIAS) "]; mov rcx, [" AT(DATA) "];"
           "mov rdx, [" AT(OTHER) "]");
    assert_int_equal(GPR(RBX), 2);
    assert_int_equal(GPR(RCX), 3);
    assert_int_equal(GPR(RDX), 1);
}

TEST(a_fault_undoes_its_instruction) {
    const struct code faulting[] = {
        CODE("mov [rdi], rax"), CODE("adc [rdi], rax"), CODE("xchg [rdi], rax"),
        CODE("xadd [rdi], rax"), CODE("cmpxchg [rdi], rax"), CODE("neg qword ptr [rdi]"),
        CODE("shl qword ptr [rdi], 3"), CODE("bts qword ptr [rdi], 1"), CODE("pop [rdi]"),
        CODE("movups [rdi], xmm0"), CODE("fstp tbyte ptr [rdi]"), CODE("stosq"), CODE("movsq"),
        CODE("cmpxchg8b [rdi]"), CODE("fxsave [rdi - 12]"),
    };
    put(ENTRY(OTHER), OTHER | PRESENT);
    put(OTHER - 8, 0x1122334455667788);
    for (size_t i = 0; i < COUNT_OF(faulting); i++) {
        GPR(RAX) = 0xabcdef;
        GPR(RSI) = DATA;
        GPR(RDI) = OTHER - 4;
        struct cpu before = rig.state.cpu;
        place(START + 1, faulting[i]);
        run_in_ring(0, CODE("stc"));
        assert_fault(VECTOR_PAGE_FAULT, WAS_PRESENT | BY_WRITE);
        assert_int_equal(page_floor(rig.state.system.cr2), OTHER);
        assert_int_equal(frame(SAVED_RIP), START + 1);
        assert_int_equal(frame(SAVED_RSP), STACK);
        assert_int_equal(frame(SAVED_FLAGS), FLAG_FIXED | FLAG_CF | FLAG_RF);
        assert_int_equal(rig.state.steps, 3);
        assert_int_equal(get(OTHER - 8), 0x1122334455667788);
        before.gpr[RSP] = GPR(RSP);
        assert_memory_equal(before.gpr, rig.state.cpu.gpr, sizeof before.gpr);
        assert_memory_equal(&before.fpu, &rig.state.cpu.fpu, sizeof before.fpu);
    }
}

TEST(a_repeat_goes_on_after_its_fault) {
    put(ENTRY(OTHER), OTHER | WRITABLE);
    place(handler_of(VECTOR_PAGE_FAULT), CODE("mov rbx, rcx; inc byte ptr [rsi]; pop rdx; iretq"));
    GPR(RSI) = ENTRY(OTHER);
    KERNEL("mov edi, " AT(OTHER) " - 100; mov ecx, 108; mov al, 1; rep stosb");
    assert_no_exception();
    assert_int_equal(GPR(RBX), 8);
    assert_int_equal(GPR(RDI), OTHER + 8);
    assert_int_equal(get(OTHER), 0x0101010101010101);
    assert_int_equal(get(OTHER + 8), 0);
}

TEST(an_instruction_that_runs_into_a_missing_page) {
    place(ROUTINE - 3, CODE("inc ebx; mov eax, 1"));
    put(ENTRY(ROUTINE), 0);
    KERNEL("mov edi, " AT(ROUTINE) " - 3; jmp rdi");
    assert_page_fault(ROUTINE, BY_FETCH);
    assert_int_equal(frame(SAVED_RIP), ROUTINE - 1);
    assert_int_equal(GPR(RBX), 1);
}

TEST(frames_and_stacks) {
    KERNEL("push rax; ud2");
    assert_vector(VECTOR_INVALID_OPCODE);
    assert_int_equal(GPR(RSP), STACK - 16 - 40);
    assert_int_equal(frame(SAVED_RSP), STACK - 8);
    PROCESS("cli");
    assert_fault(VECTOR_PROTECTION, 0);
    assert_int_equal(GPR(RSP), KERNEL_STACK - 48);
    assert_int_equal(frame(SAVED_CS), USER_CODE);
    assert_int_equal(frame(SAVED_SS), USER_DATA);
    assert_int_equal(rig.state.system.cs, KERNEL_CODE);
    assert_int_equal(rig.state.system.ss, 0);
    set_gate(VECTOR_DIVIDE, KERNEL_GATE, 1);
    KERNEL("xor ecx, ecx; div ecx");
    assert_vector(VECTOR_DIVIDE);
    assert_int_equal(GPR(RSP), SPARE_STACK - 40);
    assert_int_equal(frame(SAVED_RIP), START + 2);
}

TEST(gates) {
    PROCESS("int3");
    assert_fault(VECTOR_PROTECTION, VECTOR_BREAKPOINT * 8 + 2);
    assert_int_equal(frame(SAVED_RIP), START);
    set_gate(VECTOR_BREAKPOINT, USER_GATE, 0);
    PROCESS("int3");
    assert_vector(VECTOR_BREAKPOINT);
    assert_int_equal(frame(SAVED_RIP), START + 1);
    KERNEL("sti; int 0x20");
    assert_false(rig.state.cpu.rflags & FLAG_IF);
    set_gate(0x20, TRAP_GATE, 0);
    KERNEL("sti; int 0x20");
    assert_true(rig.state.cpu.rflags & FLAG_IF);
    KERNEL("int 0x41");
    assert_fault(VECTOR_PROTECTION, 0x41 * 8 + 2);
    set_gate(VECTOR_INVALID_OPCODE, ABSENT_GATE, 0);
    KERNEL("ud2");
    assert_fault(VECTOR_NOT_PRESENT, VECTOR_INVALID_OPCODE * 8 + 3);
}

TEST(double_and_triple_faults) {
    set_gate(VECTOR_DIVIDE, ABSENT_GATE, 0);
    KERNEL("xor ecx, ecx; div ecx");
    assert_fault(VECTOR_DOUBLE_FAULT, 0);
    set_gate(VECTOR_DOUBLE_FAULT, KERNEL_GATE, 1);
    KERNEL("mov esp, 0x800; push rax");
    assert_fault(VECTOR_DOUBLE_FAULT, 0);
    assert_int_equal(GPR(RSP), SPARE_STACK - 48);
    assert_false(rig.state.has_shut_down);
    set_gate(VECTOR_DOUBLE_FAULT, KERNEL_GATE, 0);
    start_in_ring(0);
    assert_true(rig.state.has_shut_down);
}

TEST(an_interrupt_waits_for_the_shadow) {
    KERNEL("nop; nop; out 0, al; inc ebx; sti; inc ebx; inc ebx");
    assert_vector(DEVICE_VECTOR);
    assert_int_equal(GPR(RBX), 2);
    assert_int_equal(rig.state.steps_at_port, 2);
    assert_int_equal(rig.state.steps, 8);
    KERNEL("out 0, al; sti; hlt");
    assert_vector(DEVICE_VECTOR);
    assert_int_equal(frame(SAVED_RIP), START + 4);
    KERNEL("sti; nop; out 0, al; nop");
    assert_int_equal(frame(SAVED_RIP), START + 4);
    KERNEL("out 0, al; push 0x202; popf; nop");
    assert_int_equal(frame(SAVED_RIP), START + 8);
    KERNEL("mov eax, ss; out 0, al; sti; mov ss, eax; nop; nop");
    assert_int_equal(frame(SAVED_RIP), START + 8);
    KERNEL("out 0, al; sti; cli");
    assert_no_exception();
}

TEST(syscall_and_sysret) {
    struct system_cpu *system = &rig.state.system;
    system->star = (uint64_t)(USER_CODE - 16) << 48 | (uint64_t)KERNEL_CODE << 32;
    system->lstar = ROUTINE;
    system->flags_mask = FLAG_DF;
    system->kernel_gs_base = DATA;
    put(DATA, 77);
    place(ROUTINE, CODE("swapgs; mov rbx, gs:[0]; swapgs; hlt; clc; sysretq"));
    PROCESS("std; stc; syscall");
    assert_int_equal(GPR(RCX), START + 4);
    assert_int_equal(GPR(R11), FLAG_FIXED | FLAG_DF | FLAG_CF);
    assert_int_equal(GPR(RBX), 77);
    assert_int_equal(GPR(RSP), STACK);
    assert_int_equal(rig.state.cpu.rflags, FLAG_FIXED | FLAG_CF);
    assert_int_equal(system->cs, KERNEL_CODE);
    assert_int_equal(system->ss, KERNEL_DATA);
    resume();
    assert_vector(VECTOR_INVALID_OPCODE);
    assert_int_equal(frame(SAVED_RIP), START + 4);
    assert_int_equal(frame(SAVED_CS), USER_CODE);
    assert_int_equal(frame(SAVED_SS), USER_DATA);
    assert_int_equal(frame(SAVED_FLAGS), FLAG_FIXED | FLAG_DF | FLAG_CF | FLAG_RF);
    PROCESS("sysretq");
    assert_fault(VECTOR_PROTECTION, 0);
    system->efer &= ~EFER_SCE;
    PROCESS("syscall");
    assert_vector(VECTOR_INVALID_OPCODE);
    assert_int_equal(frame(SAVED_RIP), START);
}

TEST(the_trap_flag) {
    KERNEL("push 0x102; popf; nop; nop");
    assert_vector(VECTOR_DEBUG);
    assert_int_equal(frame(SAVED_RIP), START + 7);
    assert_int_equal(frame(SAVED_FLAGS), FLAG_FIXED | FLAG_TF);
    assert_int_equal(rig.state.system.dr6 & DR6_CAUSES, DR6_STEP);
    place(handler_of(VECTOR_DEBUG), CODE("inc ebx; iretq"));
    KERNEL("push 0x102; popf; nop; jmp 2f; nop; 2: push 2; popf; nop");
    assert_int_equal(GPR(RBX), 4);
}

// Or a handler could run between the two halves of a change of stack.
TEST(mov_ss_holds_back_a_debug_trap) {
    KERNEL("mov eax, ss; push 0x102; popf; mov ss, eax; nop; nop");
    assert_vector(VECTOR_DEBUG);
    assert_int_equal(frame(SAVED_RIP), START + 11);
}

TEST(an_instruction_breakpoint) {
    place(ROUTINE, CODE("inc ebx; inc ebx; ret"));
    GPR(RDI) = ROUTINE;
    KERNEL("call rdi; lea eax, [rdi + 2]; mov dr1, rax; mov eax, 4; mov dr7, rax; call rdi");
    assert_vector(VECTOR_DEBUG);
    assert_int_equal(frame(SAVED_RIP), ROUTINE + 2);
    assert_int_equal(GPR(RBX), 3);
    assert_int_equal(rig.state.system.dr6 & DR6_CAUSES, 2);
    place(handler_of(VECTOR_DEBUG), CODE("inc edx; bts dword ptr [rsp + 16], 16; iretq"));
    KERNEL("call rdi; call rdi");
    assert_int_equal(GPR(RDX), 2);
    assert_int_equal(GPR(RBX), 7);
}

TEST(a_data_breakpoint) {
    GPR(RDI) = DATA + 8;
    KERNEL("mov [rdi], al; mov dr0, rdi; mov eax, 0xd0001; mov dr7, rax; mov al, [rdi];"
           "mov [rdi + 4], al; mov [rdi - 1], al; inc ebx; mov byte ptr [rdi + 3], 9; inc ebx");
    assert_vector(VECTOR_DEBUG);
    assert_int_equal(GPR(RBX), 1);
    assert_int_equal(get(DATA + 8) >> 24 & 0xff, 9);
    assert_int_equal(rig.state.system.dr6 & DR6_CAUSES, 1);
    KERNEL("mov eax, 0xf0001; mov dr7, rax; mov rax, [rdi - 7]; inc ebx");
    assert_vector(VECTOR_DEBUG);
    assert_int_equal(GPR(RBX), 1);
}

TEST(code_that_changes_itself) {
    KERNEL("mov ecx, 200; 2: mov [rip + 3f + 2], ecx; 3: add ebx, 0x7fffffff; dec ecx; jnz 2b");
    assert_int_equal(GPR(RBX), 200 * 201 / 2);
    put(ENTRY(ALIAS), ROUTINE | OPEN);
    place(ROUTINE, CODE("mov eax, 0; ret"));
    GPR(RDI) = ROUTINE;
    KERNEL("mov ecx, 200; 2: mov [" AT(ALIAS) " + 1], ecx; call rdi; add edx, eax; dec ecx; jnz 2b");
    assert_int_equal(GPR(RDX), 200 * 201 / 2);
}

TEST(code_that_changes_across_a_page_boundary) {
    place(ROUTINE - 3, CODE("mov eax, 0; ret"));
    place(DATA, CODE(".byte 0, 0x40; ret"));
    GPR(RDI) = ROUTINE - 3;
    KERNEL("mov ecx, 100; 2: inc byte ptr [rdi + 3]; call rdi; add ebx, eax;"
           "inc byte ptr [rdi + 1]; call rdi; add edx, eax; dec ecx; jnz 2b;"
           "mov qword ptr [" AT(ENTRY(ROUTINE)) "], " AT(DATA) " + 1; call rdi");
    assert_int_equal(GPR(RBX), 5050 * 0x10000 + 4950);
    assert_int_equal(GPR(RDX), 5050 * 0x10001);
    assert_int_equal(GPR(RAX), 0x40000064);
}

TEST(code_and_mappings_follow_a_checkout) {
    place(ROUTINE - 3, CODE("mov eax, 0; add eax, [" AT(DATA) "]; ret"));
    place(START, CODE("mov edi, " AT(ROUTINE) " - 3; mov ecx, 200; 2: call rdi; dec ecx; jnz 2b; hlt"));
    put(OTHER, 5);
    store_id first = tree_retain(host.store, commit(&rig));
    place(ROUTINE, CODE(".byte 1"));
    put(ENTRY(DATA), OTHER | OPEN);
    store_id second = tree_retain(host.store, commit(&rig));
    for (unsigned i = 0; i < 4; i++) {
        rig.engine->operations->checkout(rig.engine, i % 2 ? second : first);
        start_in_ring(0);
        assert_int_equal(GPR(RAX), i % 2 ? 0x10005 : 0);
    }
    tree_release(host.store, first);
    tree_release(host.store, second);
}

TEST(translated_code_masks_interrupts) {
    place(handler_of(DEVICE_VECTOR), CODE("add rbp, [rsp]; add rbp, [rsp + 16]; inc edi; iretq"));
    UPPER_KERNEL("mov ecx, 100; 2: std; cld; cli; imul eax, ecx, 77; pushfq; sti; pop rdx; add rbx, rdx;"
                 "cli; test cl, 7; jnz 3f; out 0, al; 3: sti; sti; mov [" AT(DATA) "], ecx; pushfq;"
                 "cli; sti; cli; popfq; dec ecx; jnz 2b; cli");
    assert_int_equal(GPR(RDI), 12);
}

TEST(translated_code_changes_page_tables) {
    put(DATA, 1);
    put(OTHER, 1000);
    place(ROUTINE, CODE("inc ebp; ret"));
    place(ROUTINE + PAGE_BYTES, CODE("add ebp, 1000; ret"));
    GPR(RSI) = UPPER;
    GPR(RDI) = UPPER + ROUTINE;
    UPPER_KERNEL("mov ecx, 100; 2: add rbx, [rsi + " AT(DATA) "]; call rdi; add rdx, [" AT(ENTRY(DATA)) "];"
                 "mov [rsi + " AT(DATA) " + 8], ecx; add rdx, [" AT(ENTRY(DATA)) "]; test cl, 1; jz 3f;"
                 "xor dword ptr [" AT(ENTRY(DATA)) "], 0x1060; xor dword ptr [" AT(ENTRY(ROUTINE)) "], 0x1020;"
                 "3: dec ecx; jnz 2b");
    assert_int_equal(GPR(RBX), 50050);
    assert_int_equal(GPR(RBP), 50050);
}

// The second address space has the same upper half until the last lines.
TEST(translated_code_switches_address_spaces) {
    put(ALIAS, (TOP_TABLE + PAGE_BYTES) | OPEN);
    put(ALIAS + PAGE_BYTES / 2, (TOP_TABLE + PAGE_BYTES) | OPEN);
    put(ALIAS + PAGE_BYTES / 2 + 8, (TOP_TABLE + PAGE_BYTES) | OPEN);
    put(TOP_TABLE + PAGE_BYTES / 2 + 8, (TOP_TABLE + PAGE_BYTES) | OPEN);
    GPR(RDI) = UPPER + (UINT64_C(1) << 39) + DATA;
    UPPER_KERNEL("mov ecx, 101; 2: mov rax, cr3; xor eax, " AT(TOP_TABLE ^ ALIAS) "; mov cr3, rax;"
                 "inc qword ptr [rdi]; add rbx, [" AT(DATA) "]; dec ecx; jnz 2b;"
                 "mov qword ptr [" AT(ALIAS) " + 0x808], 0; inc qword ptr [rdi]");
    assert_int_equal(GPR(RBX), 101 * 102 / 2);
    assert_page_fault(GPR(RDI), BY_WRITE);
}

// Setting an accessed bit in a page that has translations flushes the TLB in the middle of a walk.
TEST(a_fetch_through_a_table_that_is_code) {
    put(TOP_TABLE + PAGE_BYTES + 8, DATA | OPEN);
    put(DATA, ROUTINE | OPEN);
    put(ROUTINE, OTHER | OPEN);
    place(ROUTINE + 8, CODE("ret"));
    place(OTHER, CODE("inc ebx; ret"));
    GPR(RSI) = UPPER + ROUTINE + 8;
    GPR(RDI) = UPPER + (1 << 30);
    UPPER_KERNEL("call rsi; call rdi; mov qword ptr [" AT(DATA) "], 0; call rdi");
    assert_int_equal(GPR(RBX), 1);
    assert_page_fault(GPR(RDI), BY_FETCH);
}

TEST(an_accessed_bit_that_is_part_of_an_instruction) {
    put(PAGE_TABLE - PAGE_BYTES + 8, ROUTINE | OPEN);
    place(ROUTINE + 6, CODE("movabs rax, " AT(OTHER) " + 7; ret"));
    place(OTHER, CODE("jmp rsi"));
    GPR(RSI) = UPPER + ROUTINE + 6;
    GPR(RDI) = UPPER + 0x201000;
    UPPER_KERNEL("mov ecx, 50; 2: call rsi; dec ecx; jnz 2b; call rdi");
    assert_int_equal(GPR(RAX), OTHER | OPEN | ACCESSED);
}

// No instruction can set one, but a state from outside may have it.
TEST(a_reserved_bit_of_mxcsr_stays_off_the_host) {
    rig.state.cpu.fpu.mxcsr |= 1 << 20;
    UPPER_KERNEL("mov ecx, 50; 2: addps xmm0, xmm1; dec ecx; jnz 2b");
    assert_int_equal(GPR(RCX), 0);
}
// clang-format on

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(accessed_and_dirty_bits),
        CASE(bits_cleared_without_invlpg_are_set_again),
        CASE(large_pages),
        CASE(no_execute),
        CASE(write_protection),
        CASE(a_kernel_page_is_closed_to_a_process),
        CASE(an_entry_changed_without_invlpg_counts_at_once),
        CASE(a_page_that_becomes_a_page_table),
        CASE(code_that_remaps_its_own_page),
        CASE(aliases_agree_across_copy_on_write),
        CASE(a_fault_undoes_its_instruction),
        CASE(a_repeat_goes_on_after_its_fault),
        CASE(an_instruction_that_runs_into_a_missing_page),
        CASE(frames_and_stacks),
        CASE(gates),
        CASE(double_and_triple_faults),
        CASE(an_interrupt_waits_for_the_shadow),
        CASE(syscall_and_sysret),
        CASE(the_trap_flag),
        CASE(mov_ss_holds_back_a_debug_trap),
        CASE(an_instruction_breakpoint),
        CASE(a_data_breakpoint),
        CASE(code_that_changes_itself),
        CASE(code_that_changes_across_a_page_boundary),
        CASE(code_and_mappings_follow_a_checkout),
        CASE(translated_code_masks_interrupts),
        CASE(translated_code_changes_page_tables),
        CASE(translated_code_switches_address_spaces),
        CASE(a_fetch_through_a_table_that_is_code),
        CASE(an_accessed_bit_that_is_part_of_an_instruction),
        CASE(a_reserved_bit_of_mxcsr_stays_off_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
