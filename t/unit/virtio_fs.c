// The file system device, driven by requests that Linux would make and by ones that it would not.
#include "t/unit/unit.h"
#include "vmm/base/allocate.h"
#include "vmm/base/file.h"
#include "vmm/guests/linux/board.h"
#include "vmm/guests/linux/guest.h"
#include "vmm/machine/access.h"
#include "vmm/machine/files.h"

#include <errno.h>
#include <linux/fuse.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <sys/stat.h>

enum {
    DESCRIPTORS = 0x200000,
    AVAILABLE = 0x201000,
    USED = 0x202000,
    IN = 0x203000,
    OUT = 0x210000
};
enum { FILE_BYTES = 10, PIECE_BYTES = 4 };

// The root has one file, "a", which holds the ten digits in pieces of four.
static bool answer(void *context, struct answers *answers, struct question question,
                   uint64_t *problem, struct buffer *bytes, struct error *error) {
    (void)context, (void)answers, (void)error;
    static struct file_status status;
    const bool is_root = strcmp(question.path, "/") == 0;
    status = (struct file_status){.mode = is_root ? S_IFDIR : S_IFREG,
                                  .size = FILE_BYTES,
                                  .time_ns = 1,
                                  .piece_bytes = PIECE_BYTES};
    *problem = is_root || strcmp(question.path, "/a") == 0 ? 0 : ENOENT;
    if (question.kind == ASK_LISTING)
        *bytes = (struct buffer){(uint8_t *)"\10a", 3, 0};
    else if (question.kind == ASK_PIECE)
        *bytes = (struct buffer){(uint8_t *)&"0123456789"[question.number * PIECE_BYTES],
                                 min64(PIECE_BYTES, FILE_BYTES - question.number * PIECE_BYTES), 0};
    else if (!*problem)
        *bytes = (struct buffer){(uint8_t *)&status, sizeof status, 0};
    return true;
}

static void put(struct machine *machine, uint64_t offset, uint32_t value) {
    pc_board.write(machine, SPACE_MEMORY, VIRTIO_FS_ADDRESS + offset, 4, value);
}

static struct machine *start(struct host *host) {
    struct linux_recipe given = {0};
    assert_true(file_read("build/t/fuzz/kernel", PAGE_BYTES, &given.kernel, &(struct error){0}));
    const struct image_recipe recipe = {.guest = &linux_guest,
                                        .guest_recipe = &given,
                                        .memory_bytes = 64 << 20,
                                        .parts = LINUX_PARTS};
    host_start(host);
    struct machine *machine = machine_create(
        host, &recipe, &(struct machine_options){.engine = "interp"}, 0, &(struct error){0});
    buffer_free(&given.kernel);
    answers_set_source(machine->image->answers, (struct answer_source){.ask = answer});
    const uint32_t writes[][2] = {{VIRTIO_MMIO_QUEUE_SEL, 1},
                                  {VIRTIO_MMIO_QUEUE_NUM, 2},
                                  {VIRTIO_MMIO_QUEUE_DESC_LOW, DESCRIPTORS},
                                  {VIRTIO_MMIO_QUEUE_AVAIL_LOW, AVAILABLE},
                                  {VIRTIO_MMIO_QUEUE_USED_LOW, USED},
                                  {VIRTIO_MMIO_QUEUE_READY, 1},
                                  {VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_DRIVER_OK}};
    for (size_t i = 0; i < COUNT_OF(writes); i++)
        put(machine, writes[i][0], writes[i][1]);
    return machine;
}

struct reply {
    struct fuse_out_header header;
    uint8_t bytes[256];
};

static struct reply ask(struct machine *machine, uint32_t opcode, uint64_t node, const void *in,
                        uint32_t size, uint32_t room) {
    const struct fuse_in_header header = {.opcode = opcode, .nodeid = node};
    const struct vring_desc chain[] = {
        {IN, sizeof header + size, VRING_DESC_F_NEXT, 1},
        {OUT, sizeof(struct fuse_out_header) + room, VRING_DESC_F_WRITE, 0}};
    const uint16_t offered = machine_pc(machine)->fs.virtio.queues[1].taken + 1;
    struct reply reply;
    physical_write(machine, IN, &header, sizeof header);
    physical_write(machine, IN + sizeof header, in, size);
    physical_write(machine, DESCRIPTORS, chain, sizeof chain);
    physical_write(machine, AVAILABLE + 2, &offered, sizeof offered);
    put(machine, VIRTIO_MMIO_QUEUE_NOTIFY, 1);
    machine->state.clock.now_ns = virtio_fs_next_event_ns(machine);
    machine_settle(machine);
    assert_int_equal(machine_pc(machine)->fs.virtio.queues[1].returned, offered);
    physical_read(machine, OUT, &reply, sizeof reply);
    assert_in_range(reply.header.len, sizeof reply.header, sizeof reply.header + room);
    return reply;
}

static void a_file_is_read_across_its_pieces(void **unused) {
    (void)unused;
    struct host host;
    struct machine *machine = start(&host);
    const size_t room = sizeof(struct fuse_entry_out);
    const uint64_t node = load64(ask(machine, FUSE_LOOKUP, FUSE_ROOT_ID, "a", 2, room).bytes);
    assert_int_equal(load64(ask(machine, FUSE_LOOKUP, FUSE_ROOT_ID, "b", 2, room).bytes), 0);
    const struct fuse_read_in part = {.offset = 3, .size = 100};
    const struct reply reply = ask(machine, FUSE_READ, node, &part, sizeof part, 100);
    assert_int_equal(reply.header.len, sizeof reply.header + 7);
    assert_memory_equal(reply.bytes, "3456789", 7);
    assert_int_equal(ask(machine, FUSE_READ, node + 1, &part, sizeof part, 9).header.error,
                     -ESTALE);
    machine_destroy(machine);
    host_finish(&host);
}

static void every_request_gets_a_reply_that_fits(void **unused) {
    (void)unused;
    struct host host;
    struct machine *machine = start(&host);
    const uint64_t nodes[] = {FUSE_ROOT_ID, files_node("/"), files_node("/a"), files_node("/b"), 0};
    const uint64_t words[] = {0, 1, 2, 3, 4, 5, 'a', '.', 0x2e2e, '/', UINT32_MAX, UINT64_MAX};
    const uint32_t opcodes[] = {FUSE_LOOKUP,  FUSE_GETATTR, FUSE_READLINK, FUSE_READ,
                                FUSE_READDIR, FUSE_STATFS,  FUSE_INIT,     FUSE_WRITE};
    uint64_t random = 1, in[64];
    for (int round = 0; round < 20000; round++) {
        for (size_t i = 0; i < COUNT_OF(in); i++)
            in[i] = round % 16 ? words[random_below(&random, COUNT_OF(words))] : UINT64_MAX;
        const uint32_t opcode = opcodes[random_below(&random, COUNT_OF(opcodes))];
        const uint64_t node = nodes[random_below(&random, COUNT_OF(nodes))];
        const uint32_t size = 1 + random_below(&random, sizeof in);
        ask(machine, opcode, node, in, size, random_below(&random, round % 2 ? 200 : 1 << 20));
    }
    assert_false(machine->abandoned);
    machine_destroy(machine);
    host_finish(&host);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_file_is_read_across_its_pieces),
                                       cmocka_unit_test(every_request_gets_a_reply_that_fits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
