// States that no run can reach are refused, by the name of the field.
#include <stdlib.h>
#include <string.h>

#include "t/unit/unit.h"
#include "vmm/base/allocate.h"
#include "vmm/base/file.h"
#include "vmm/guests/linux/guest.h"
#include "vmm/guests/program/guest.h"
#include "vmm/machine/run.h"
#include "vmm/machine/snapshot.h"

struct change {
    size_t offset, size;
    uint64_t value; // repeated to fill the field
    const char *refusal;
};

#define SET_AT(start, type, member, value, refusal) \
    { (start) + offsetof(type, member), sizeof(((type *)0)->member), value, refusal }
#define SET(...) SET_AT(0, struct state, __VA_ARGS__)
#define SET_PROCESS(...) SET_AT(offsetof(struct state, guest), struct process, __VA_ARGS__)
#define SET_PC(...) SET_AT(offsetof(struct state, guest), struct pc, __VA_ARGS__)

static const struct change program_changes[] = {
    SET(clock.now_ns, UINT64_MAX, "clock.now_ns is 0xffffffffffffffff, and can be at most"),
    SET(clock.counts_instructions, 0, "clock.counts_instructions is not the clock"),
    SET(streams[0].bytes, 11, "stdin.bytes is beyond"),
    SET(result.message, UINT64_MAX, "result.message has no end"),
    SET(result.status, 256, "result.status is 0x100"),
    SET(faults.items[1].kind, FAULT_KINDS, "faults[2].kind is"),
    SET(faults.items[1].amount, 0, "faults[2].amount is no signal"),
    SET(faults.items[1].at_ns, 0, "faults.at_ns is out of order"),
    SET_PROCESS(current, 2, "current is no thread"),
    SET_PROCESS(thread_count, 0, "current is no thread"),
    SET_PROCESS(directory, NODE_NULL, "directory is no directory"),
    SET_PROCESS(break_start, 0, "break_start"),
    SET_PROCESS(memory_limit, PAGE_BYTES, "regions hold more than memory_limit"),
    SET_PROCESS(descriptors[1].node, 1000, "descriptors[2].node is no file"),
    SET_PROCESS(threads[1].number, 1, "threads.number"),
    SET_PROCESS(threads[1].status, THREAD_ENDED + 1, "threads[2].status"),
    SET_PROCESS(threads[1].name, UINT64_MAX, "threads[2].name has no end"),
    SET_PROCESS(threads[0].wait.clock_kind, 3, "threads[1].wait.clock_kind"),
    SET_PROCESS(threads[0].cpu.rflags, FLAG_FIXED | FLAG_IF | FLAG_IOPL, "threads[1].rflags"),
    SET_PROCESS(threads[0].cpu.fs_base, UINT64_C(1) << 47, "threads[1].fs_base"),
    SET_PROCESS(threads[0].cpu.fpu.mxcsr, 1 << 16, "threads[1].mxcsr"),
    SET_PROCESS(regions.items[0].start, 0, "regions[1].start"),
    SET_PROCESS(regions.items[0].end, PAGE_BYTES, "regions[1].end"),
    SET_PROCESS(regions.items[1].start, PAGE_BYTES, "regions.start lies below"),
    SET_PROCESS(regions.count, 1, "it has pages where the guest has no memory"),
};

static const struct change linux_changes[] = {
    SET(clock.counts_instructions, 0, "clock.counts_instructions"),
    SET(clock.now_ns, 0, "its count of instructions"),
    SET(faults.items[1].target, 1, "faults[2].kind is for program guests"),
    SET_PC(cpu.rflags, 0, "rflags"),
    SET_PC(system.cr0, 0, "cr0"),
    SET_PC(system.cr3, UINT64_C(1) << 40, "cr3"),
    SET_PC(system.gdt.limit, UINT64_MAX, "gdt.limit"),
    SET_PC(memory_bytes, UINT64_C(1) << 50, "memory_bytes is 0x4000000000000"),
    SET_PC(memory_bytes, PAGE_BYTES, "it has pages where the guest has no memory"),
    SET_PC(disk_bytes, 1, "disk_bytes"),
    SET_PC(rtc.selected, RTC_MEMORY_BYTES, "rtc.selected"),
    SET_PC(block.sectors, 9, "block.sectors"),
    SET_PC(block.deadline_ns, 1, "block.deadline_ns is in the past"),
    SET_PC(block.virtio.queues[0].taken, 1 << 16, "block.queue.taken"),
    SET_PC(mailbox.count, 1, "mailbox.words"),
};

static struct machine *start(struct host *host, const struct image_recipe *recipe) {
    struct error error;
    struct machine *machine =
        machine_create(host, recipe, &(struct machine_options){.engine = "interp"}, 0, &error);
    assert_non_null(machine);
    faults_add(&machine->state.faults, &(struct fault){.at_ns = SECOND_NS});
    faults_add(&machine->state.faults,
               &(struct fault){.at_ns = SECOND_NS, .kind = FAULT_KILL, .amount = 9});
    struct run run = {.deadline_ns = NO_LIMIT, .exit_limit = 3, .instruction_limit = 60};
    machine_run(machine, &run);
    return machine;
}

static void try_change(const struct machine *machine, struct snapshot forged,
                       const struct change *change) {
    struct state *state =
        duplicate(&machine->state, sizeof *state + machine->image->guest->state_bytes);
    struct error error = {"accepted"};
    for (size_t at = 0; at < change->size; at += sizeof change->value)
        memcpy((uint8_t *)state + change->offset + at, &change->value, sizeof change->value);
    forged.fields = (struct buffer){0};
    fields_save(machine->image->guest->fields, machine->image->parts, state, &forged.fields);
    bool is_accepted = snapshot_check(&forged, &error);
    error.message[strlen(change->refusal)] = 0;
    assert_string_equal(error.message, change->refusal);
    assert_false(is_accepted);
    buffer_free(&forged.fields);
    free(state);
}

static void try_changes(const struct image_recipe *recipe, const struct change *changes,
                        size_t count) {
    struct host host;
    host_start(&host);
    struct machine *machine = start(&host, recipe);
    struct snapshot *honest = snapshot_take(machine);
    assert_true(snapshot_check(honest, &(struct error){0}));
    if (machine_is_linux(machine))
        machine_pc(machine)->mailbox.words[0] = UINT64_MAX; // unused until it is counted
    for (size_t i = 0; i < count; i++)
        try_change(machine, *honest, &changes[i]);
    snapshot_destroy(honest);
    machine_destroy(machine);
    host_finish(&host);
}

static const char *const none[] = {NULL}, *const arguments[] = {"guest", NULL};

static void states_of_a_program(void **unused) {
    (void)unused;
    const struct program_recipe program = {
        .path = "build/t/fuzz/program", .arguments = arguments, .environment = none};
    try_changes(&(struct image_recipe){.guest = &program_guest,
                                       .guest_recipe = &program,
                                       .memory_bytes = 1 << 20,
                                       .counts_instructions = true,
                                       .input_bytes = "some input",
                                       .input_size = 10},
                program_changes, COUNT_OF(program_changes));
}

static void states_of_linux(void **unused) {
    (void)unused;
    struct linux_recipe given = {0};
    assert_true(file_read("build/t/fuzz/kernel", PAGE_BYTES, &given.kernel, &(struct error){0}));
    try_changes(&(struct image_recipe){.guest = &linux_guest,
                                       .guest_recipe = &given,
                                       .memory_bytes = 64 << 20},
                linux_changes, COUNT_OF(linux_changes));
    buffer_free(&given.kernel);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(states_of_a_program),
                                       cmocka_unit_test(states_of_linux)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
