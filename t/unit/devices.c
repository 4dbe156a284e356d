// The PC's devices and its loader, driven through the board as a kernel would, right and wrong.
#include "t/unit/unit.h"
#include "vmm/base/allocate.h"
#include "vmm/devices/power.h"
#include "vmm/guests/linux/acpi.h"
#include "vmm/guests/linux/board.h"
#include "vmm/guests/linux/guest.h"
#include "vmm/machine/access.h"

#include <elf.h>
#include <linux/virtio_blk.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <stdlib.h>

enum { MEMORY_BYTES = 64 << 20, DISK_BYTES = 2 * PAGE_BYTES, QUEUE_SIZE = 4 };
enum { DESCRIPTORS = 0x10000, AVAILABLE = 0x11000, USED = 0x12000, HEADER = 0x13000 };
enum { DATA = 0x14000, STATUS = 0x18000, DISK_VECTOR = 0x41, TIMER_VECTOR = 0xec };

struct kernel_file {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
};

static const struct kernel_file smallest_kernel = {
    .header = {.e_ident = ELFMAG "\2",
               .e_machine = EM_X86_64,
               .e_entry = 1 << 20,
               .e_phnum = 1,
               .e_phoff = sizeof(Elf64_Ehdr),
               .e_phentsize = sizeof(Elf64_Phdr)},
    .segment = {.p_type = PT_LOAD,
                .p_vaddr = 0xffffffff80100000,
                .p_paddr = 1 << 20,
                .p_filesz = 1,
                .p_memsz = 1},
};

// The disk's first page is zeros, and its second is all 7.
static struct machine *create(struct host *host, struct kernel_file kernel, uint64_t memory_bytes,
                              struct error *error) {
    uint8_t page[PAGE_BYTES];
    memset(page, 7, sizeof page);
    struct linux_recipe given = {
        .kernel = {(uint8_t *)&kernel, sizeof kernel, 0},
    };
    struct image_recipe recipe = {.guest = &linux_guest,
                                  .guest_recipe = &given,
                                  .memory_bytes = memory_bytes,
                                  .counts_instructions = true};
    struct machine *machine =
        machine_create(host, &recipe, &(struct machine_options){.engine = "interp"}, 1, error);
    if (machine) {
        machine->image->disk = tree_update(host->store, 0, &(struct page_change){1, page, 0}, 1);
        machine->image->disk_bytes = DISK_BYTES;
    }
    return machine;
}

static void put(struct machine *machine, uint64_t address, uint32_t value) {
    pc_board.write(machine, SPACE_MEMORY, address, 4, value);
}

static int set_up(void **state) {
    struct host *host = allocate(sizeof *host);
    struct error error;
    host_start(host);
    *state = create(host, smallest_kernel, MEMORY_BYTES, &error);
    assert_non_null(*state);
    put(*state, APIC_ADDRESS + 0xf0, 0x1ff); // enabled
    return 0;
}

static int tear_down(void **state) {
    struct host *host = ((struct machine *)*state)->host;
    machine_destroy(*state);
    host_finish(host);
    free(host);
    return 0;
}

static void pass(struct machine *machine, uint64_t duration_ns) {
    machine->state.clock.now_ns += duration_ns;
    machine_settle(machine);
}

static void end_interrupt(struct machine *machine) {
    put(machine, APIC_ADDRESS + 0xb0, 0);
}

static void arm_timer(struct machine *machine, uint64_t deadline_tsc) {
    put(machine, APIC_ADDRESS + 0x320, 2 << 17 | TIMER_VECTOR);
    assert_true(pc_board.write_msr(machine, 0x6e0, deadline_tsc));
}

static void the_timer_fires_once_at_its_deadline(void **state) {
    struct machine *machine = *state;
    arm_timer(machine, 1000);
    assert_int_equal(linux_guest.next_event_ns(machine), 1000);
    pass(machine, 999);
    assert_false(pc_board.has_interrupt(machine));
    pass(machine, 1);
    assert_int_equal(pc_board.take_interrupt(machine), TIMER_VECTOR);
    end_interrupt(machine);
    pass(machine, 1000);
    assert_false(pc_board.has_interrupt(machine));
    assert_int_equal(linux_guest.next_event_ns(machine), NEVER_NS);
}

static void the_timer_follows_a_jump_of_the_clock(void **state) {
    struct machine *machine = *state;
    arm_timer(machine, 1000);
    clock_jump(&machine->state.clock, 600, true);
    assert_int_equal(linux_guest.next_event_ns(machine), 400);
}

static void an_interrupt_waits_for_a_higher_one(void **state) {
    struct machine *machine = *state;
    apic_request(&machine_pc(machine)->apic, DISK_VECTOR, false);
    apic_request(&machine_pc(machine)->apic, TIMER_VECTOR, false);
    assert_int_equal(pc_board.take_interrupt(machine), TIMER_VECTOR);
    assert_false(pc_board.has_interrupt(machine));
    end_interrupt(machine);
    assert_int_equal(pc_board.take_interrupt(machine), DISK_VECTOR);
}

static void put_disk(struct machine *machine, uint64_t offset, uint32_t value) {
    put(machine, VIRTIO_BLOCK_ADDRESS + offset, value);
}

static void start_disk(struct machine *machine) {
    put(machine, IO_APIC_ADDRESS, 0x10 + 2 * VIRTIO_BLOCK_LINE);
    put(machine, IO_APIC_ADDRESS + 0x10, 1 << 15 | DISK_VECTOR); // level-triggered
    put_disk(machine, VIRTIO_MMIO_STATUS, 0);
    virtio_block_resize(machine, DISK_BYTES);
    put_disk(machine, VIRTIO_MMIO_QUEUE_NUM, QUEUE_SIZE);
    put_disk(machine, VIRTIO_MMIO_QUEUE_DESC_LOW, DESCRIPTORS);
    put_disk(machine, VIRTIO_MMIO_QUEUE_AVAIL_LOW, AVAILABLE);
    put_disk(machine, VIRTIO_MMIO_QUEUE_USED_LOW, USED);
    put_disk(machine, VIRTIO_MMIO_QUEUE_READY, 1);
    put_disk(machine, VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_DRIVER_OK);
}

// The two sectors on either side of the disk's first page boundary.
static const struct virtio_blk_outhdr good_header = {.type = VIRTIO_BLK_T_IN, .sector = 7};
static const struct vring_desc good_data = {DATA, 1024, VRING_DESC_F_NEXT | VRING_DESC_F_WRITE, 2};

static void submit(struct machine *machine, struct virtio_blk_outhdr header,
                   struct vring_desc data) {
    const struct vring_desc chain[] = {
        {HEADER, sizeof header, VRING_DESC_F_NEXT, 1}, data, {STATUS, 1, VRING_DESC_F_WRITE, 0}};
    start_disk(machine);
    physical_write(machine, HEADER, &header, sizeof header);
    physical_write(machine, STATUS, "\xff", 1);
    physical_write(machine, DESCRIPTORS, chain, sizeof chain);
    physical_write(machine, AVAILABLE, (uint16_t[]){0, 1, 0}, 3 * sizeof(uint16_t));
    put_disk(machine, VIRTIO_MMIO_QUEUE_NOTIFY, 0);
}

static uint8_t byte_at(struct machine *machine, uint64_t address) {
    uint8_t byte;
    assert_true(physical_read(machine, address, &byte, 1));
    return byte;
}

static void a_read_completes_after_its_latency(void **state) {
    struct machine *machine = *state;
    submit(machine, good_header, good_data);
    pass(machine, linux_guest.next_event_ns(machine) - 1);
    assert_int_equal(byte_at(machine, STATUS), 0xff);
    pass(machine, 1);
    assert_int_equal(byte_at(machine, STATUS), VIRTIO_BLK_S_OK);
    assert_int_equal(byte_at(machine, DATA + 511), 0);
    assert_int_equal(byte_at(machine, DATA + 512), 7);
    assert_int_equal(byte_at(machine, DATA + 1024), 0);
    assert_int_equal(byte_at(machine, USED + 2), 1);
}

static void the_disk_interrupts_until_it_is_acknowledged(void **state) {
    struct machine *machine = *state;
    submit(machine, good_header, good_data);
    pass(machine, SECOND_NS);
    assert_int_equal(pc_board.take_interrupt(machine), DISK_VECTOR);
    end_interrupt(machine);
    assert_int_equal(pc_board.take_interrupt(machine), DISK_VECTOR);
    put_disk(machine, VIRTIO_MMIO_INTERRUPT_ACK, VIRTIO_MMIO_INT_VRING);
    end_interrupt(machine);
    assert_false(pc_board.has_interrupt(machine));
}

static void expect_failure(struct machine *machine, struct virtio_blk_outhdr header,
                           struct vring_desc data) {
    submit(machine, header, data);
    pass(machine, SECOND_NS);
    assert_int_equal(byte_at(machine, STATUS), VIRTIO_BLK_S_IOERR);
}

static void a_bad_request_fails(void **state) {
    expect_failure(*state, (struct virtio_blk_outhdr){.type = VIRTIO_BLK_T_OUT}, good_data);
    expect_failure(*state, (struct virtio_blk_outhdr){.sector = 15}, good_data);
    expect_failure(*state, (struct virtio_blk_outhdr){.sector = UINT64_MAX}, good_data);
    expect_failure(*state, good_header, (struct vring_desc){DATA, 100, good_data.flags, 2});
    expect_failure(*state, good_header,
                   (struct vring_desc){MEMORY_BYTES - 1, 512, good_data.flags, 2});
}

static void a_bad_chain_stops_the_disk(void **state) {
    const struct vring_desc bad[] = {
        {DATA, 512, good_data.flags, 1}, // a loop
        {DATA, 512, good_data.flags, QUEUE_SIZE}, {UINT64_MAX, 512, good_data.flags, 2},
        {DATA, 512, VRING_DESC_F_INDIRECT, 0},    {DATA, 512, 0, 0}, // no room for a status
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        submit(*state, good_header, bad[i]);
        pass(*state, SECOND_NS);
        assert_true(
            pc_board.read(*state, SPACE_MEMORY, VIRTIO_BLOCK_ADDRESS + VIRTIO_MMIO_STATUS, 4) &
            VIRTIO_CONFIG_S_NEEDS_RESET);
    }
}

static uint8_t read_cmos(struct machine *machine, uint8_t index) {
    pc_board.write(machine, SPACE_PORT, RTC_PORT, 1, index);
    return pc_board.read(machine, SPACE_PORT, RTC_PORT + 1, 1);
}

static void the_cmos_clock_shows_virtual_time(void **state) {
    pass(*state, (59 * 24 + 13) * SECOND_NS * 3600);
    assert_int_equal(read_cmos(*state, RTC_CENTURY), 0x20);
    assert_int_equal(read_cmos(*state, 9), 0x20);
    assert_int_equal(read_cmos(*state, 8), 0x02);
    assert_int_equal(read_cmos(*state, 7), 0x29);
    assert_int_equal(read_cmos(*state, 4), 0x13);
}

static void print(struct machine *machine, const char *text) {
    while (*text)
        pc_board.write(machine, SPACE_PORT, SERIAL_PORT, 1, *text++);
}

static void a_panic_is_a_result_with_whole_lines_of_the_console(void **state) {
    struct machine *machine = *state;
    for (size_t i = 0; i < CONSOLE_TAIL_BYTES; i++)
        print(machine, "some text\r\n");
    print(machine, "[ 1.0] Kernel panic - not syncing: a test\r\nmore\r\n");
    pc_board.write(machine, SPACE_PORT, RESET_PORT, 1, RESET_VALUE);
    assert_string_equal(machine->state.result.message, "kernel panic: a test");
    struct buffer tail = {0};
    console_tail(&machine_pc(machine)->console, &tail);
    assert_in_range(tail.size, CONSOLE_TAIL_BYTES - 10, CONSOLE_TAIL_BYTES);
    assert_memory_equal(tail.bytes, "some text\n", 10);
    buffer_free(&tail);
}

static uint8_t sum(const uint8_t *bytes, size_t size) {
    uint8_t total = 0;
    while (size--)
        total += bytes[size];
    return total;
}

static void the_acpi_tables_add_up(void **unused) {
    (void)unused;
    struct buffer tables = {0};
    acpi_build(&tables);
    assert_int_equal(sum(tables.bytes, 20), 0);
    assert_int_equal(sum(tables.bytes, 36), 0);
    for (size_t at = 48, size; at < tables.size; at += (size + 15) / 16 * 16) {
        size = load32(tables.bytes + at + 4);
        assert_int_equal(sum(tables.bytes + at, size), 0);
    }
    buffer_free(&tables);
}

static void expect_refusal(struct host *host, struct kernel_file kernel, uint64_t memory_bytes,
                           const char *text) {
    struct error error;
    assert_null(create(host, kernel, memory_bytes, &error));
    assert_non_null(strstr(error.message, text));
}

static void the_loader_says_what_is_wrong(void **state) {
    struct host *host = ((struct machine *)*state)->host;
    struct kernel_file bad[] = {smallest_kernel, smallest_kernel, smallest_kernel, smallest_kernel};
    bad[0].header.e_phoff = UINT64_MAX;
    bad[1].segment.p_offset = UINT64_MAX;
    bad[2].segment.p_memsz = UINT64_MAX;
    bad[3].segment.p_vaddr = 1 << 20;
    expect_refusal(host, bad[0], MEMORY_BYTES, "not a whole x86-64 ELF file");
    expect_refusal(host, bad[1], MEMORY_BYTES, "cut short");
    expect_refusal(host, bad[2], MEMORY_BYTES, "does not lie between");
    expect_refusal(host, bad[3], MEMORY_BYTES, "not Linux");
    expect_refusal(host, smallest_kernel, 16 << 20, "give at least 34 MiB");
    expect_refusal(host, smallest_kernel, UINT64_C(1) << 40, "at most 1023 GiB");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_timer_fires_once_at_its_deadline),
        TEST(the_timer_follows_a_jump_of_the_clock),
        TEST(an_interrupt_waits_for_a_higher_one),
        TEST(a_read_completes_after_its_latency),
        TEST(the_disk_interrupts_until_it_is_acknowledged),
        TEST(a_bad_request_fails),
        TEST(a_bad_chain_stops_the_disk),
        TEST(the_cmos_clock_shows_virtual_time),
        TEST(a_panic_is_a_result_with_whole_lines_of_the_console),
        TEST(the_acpi_tables_add_up),
        TEST(the_loader_says_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
