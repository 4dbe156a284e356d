#include "vmm/devices/virtio_fs.h"

#include "vmm/devices/pc.h"
#include "vmm/leaks/leaks.h"
#include "vmm/machine/files.h"

#include <errno.h>
#include <limits.h>
#include <linux/fuse.h>
#include <linux/virtio_fs.h>
#include <linux/virtio_mmio.h>

enum { QUEUES = 2, LATENCY_NS = 2000 };

// The protocol's version is fixed here, so that the guest sees nothing of the host's headers.
enum { MAJOR_VERSION = 7, MINOR_VERSION = 31, MAX_READ_PAGES = 32 };

// No answer ever changes, so Linux may keep each for this long, which is 136 years.
#define VALID_SECONDS UINT32_MAX

static const struct virtio_model model = {
    .id = VIRTIO_ID_FS, .line = VIRTIO_FS_LINE, .queues = QUEUES};

const struct field virtio_fs_fields[] = {
    FIELD_INLINE(struct virtio_fs, virtio, virtio_fields),
    FIELD_BELOW(struct virtio_fs, deadline_ns, NEVER_NS + 1),
    {0},
};

static struct virtio_device device_of(struct machine *machine, unsigned queue) {
    return (struct virtio_device){machine, &machine_pc(machine)->fs.virtio, &model, queue};
}

uint64_t virtio_fs_read(struct machine *machine, uint64_t offset, unsigned size) {
    static const struct virtio_fs_config configuration = {.tag = "dejavm", .num_request_queues = 1};
    const struct virtio_device device = device_of(machine, 0);
    uint64_t value = 0;
    if (offset >= VIRTIO_MMIO_CONFIG && offset - VIRTIO_MMIO_CONFIG + size <= sizeof configuration)
        memcpy(&value, (const uint8_t *)&configuration + offset - VIRTIO_MMIO_CONFIG, size);
    else if (offset == VIRTIO_MMIO_SHM_LEN_LOW || offset == VIRTIO_MMIO_SHM_LEN_HIGH)
        value = UINT32_MAX; // There is no shared memory.
    else if (size == 4)
        value = virtio_read(&device, offset);
    return value;
}

void virtio_fs_write(struct machine *machine, uint64_t offset, unsigned size, uint64_t value) {
    const struct virtio_device device = device_of(machine, 0);
    uint64_t *deadline_ns = &machine_pc(machine)->fs.deadline_ns;
    if (!machine_has(machine, PART_HOST_FILES))
        return;
    if (size == 4 && offset == VIRTIO_MMIO_QUEUE_NOTIFY) {
        *deadline_ns = min64(*deadline_ns, machine->state.clock.now_ns + LATENCY_NS +
                                               source_disk_delay_ns(machine));
        if (!machine->abandoned) // If a request cannot be answered, the run is good up to here.
            machine->abandoned_at = machine_position(machine);
    } else if (size == 4) {
        virtio_write(&device, offset, value);
    }
}

struct request {
    struct machine *machine;
    struct fuse_in_header header;
    uint64_t node;
    union {
        struct fuse_read_in read;
        char name[NAME_MAX + 2];
    } in;
    size_t room; // How many bytes of `out` the driver can take.
    union {
        struct fuse_init_out init;
        struct fuse_entry_out entry;
        struct fuse_attr_out attributes;
        struct fuse_statfs_out space;
        uint8_t bytes[MAX_READ_PAGES * PAGE_BYTES];
    } out;
};

// Each handler returns the size of what it has put in `out`, or a negative errno.

static int64_t start(struct request *request) {
    request->out.init = (struct fuse_init_out){
        .major = MAJOR_VERSION,
        .minor = MINOR_VERSION,
        .max_readahead = sizeof request->out.bytes,
        .flags = FUSE_PARALLEL_DIROPS | FUSE_CACHE_SYMLINKS | FUSE_EXPORT_SUPPORT |
                 FUSE_NO_OPEN_SUPPORT | FUSE_NO_OPENDIR_SUPPORT,
        .time_gran = 1,
    };
    return sizeof request->out.init;
}

// Returns the node that stands for the file.
static int64_t describe(struct machine *machine, uint64_t node, struct fuse_attr *attributes) {
    uint64_t time_ns;
    const int64_t first = files_identify(machine, node, &time_ns);
    if (first < 0)
        return first;
    const struct file_status *status = files_status(machine->image, first);
    *attributes = (struct fuse_attr){.ino = files_inode(first),
                                     .size = status->size,
                                     .blocks = page_ceiling(status->size) / SECTOR_BYTES,
                                     .mode = status->mode,
                                     .nlink = status->links,
                                     .uid = status->user,
                                     .gid = status->group,
                                     .blksize = PAGE_BYTES};
    attributes->atime = attributes->mtime = attributes->ctime = time_ns / SECOND_NS;
    attributes->atimensec = attributes->mtimensec = attributes->ctimensec = time_ns % SECOND_NS;
    return first;
}

// An entry without a node lets Linux remember that the name is missing.
static int64_t look_up(struct request *request) {
    const char *directory = files_path(request->machine->image, request->node);
    struct fuse_entry_out *entry = &request->out.entry;
    *entry = (struct fuse_entry_out){.entry_valid = VALID_SECONDS, .attr_valid = VALID_SECONDS};
    request->in.name[sizeof request->in.name - 1] = 0;
    int64_t node = files_look_up(request->machine, directory, request->in.name);
    if (node == -ENOENT)
        return sizeof *entry;
    if (node < 0 || (node = describe(request->machine, node, &entry->attr)) < 0)
        return node;
    entry->nodeid = (uint64_t)node == files_node("/") ? FUSE_ROOT_ID : node;
    return sizeof *entry;
}

static int64_t get_attributes(struct request *request) {
    request->out.attributes = (struct fuse_attr_out){.attr_valid = VALID_SECONDS};
    const int64_t node = describe(request->machine, request->node, &request->out.attributes.attr);
    return node < 0 ? node : (int64_t)sizeof request->out.attributes;
}

static int64_t read_link(struct request *request) {
    const char *target = files_status(request->machine->image, request->node)->target;
    memcpy(request->out.bytes, target, strlen(target));
    return (int64_t)strlen(target);
}

static int64_t list(struct request *request) {
    size_t used = 0;
    struct directory_entry entry = {.next_position = request->in.read.offset};
    for (int64_t found;
         (found = files_list(request->machine, request->node, entry.next_position, &entry));) {
        if (found < 0)
            return found;
        const struct fuse_dirent header = {files_inode(entry.node), entry.next_position,
                                           strlen(entry.name), entry.type};
        const size_t size = FUSE_DIRENT_SIZE(&header);
        if (used + size > request->room)
            break;
        memset(request->out.bytes + used, 0, size);
        memcpy(request->out.bytes + used, &header, FUSE_NAME_OFFSET);
        memcpy(request->out.bytes + used + FUSE_NAME_OFFSET, entry.name, header.namelen);
        used += size;
    }
    return (int64_t)used;
}

static int64_t perform_on_node(struct request *request) {
    request->node = request->header.nodeid == FUSE_ROOT_ID
                        ? (uint64_t)files_look_up(request->machine, "/", ".")
                        : request->header.nodeid;
    if (!files_status(request->machine->image, request->node))
        return -ESTALE;
    switch (request->header.opcode) {
    case FUSE_LOOKUP:
        return look_up(request);
    case FUSE_GETATTR:
        return get_attributes(request);
    case FUSE_READLINK:
        return read_link(request);
    case FUSE_READDIR:
        return list(request);
    default:
        return files_read(request->machine, request->node, request->in.read.offset,
                          request->out.bytes, min64(request->in.read.size, request->room));
    }
}

// After ENOSYS, Linux does without a request. So it opens and closes files without asking.
static int64_t perform(struct request *request) {
    switch (request->header.opcode) {
    case FUSE_INIT:
        return start(request);
    case FUSE_STATFS:
        request->out.space = (struct fuse_statfs_out){
            .st = {.bsize = PAGE_BYTES, .frsize = PAGE_BYTES, .namelen = NAME_MAX}};
        return sizeof request->out.space;
    case FUSE_LOOKUP:
    case FUSE_GETATTR:
    case FUSE_READLINK:
    case FUSE_READDIR:
    case FUSE_READ:
        return perform_on_node(request);
    default:
        return -ENOSYS;
    }
}

// A request with no room for a reply, such as FUSE_FORGET, needs none.
static bool serve(const struct virtio_device *device, const struct virtio_chain *chain) {
    struct request request;
    struct fuse_out_header reply = {0};
    request.machine = device->machine;
    memset(&request.in, 0, sizeof request.in);
    if (!virtio_chain_read(device->machine, chain, 0, &request.header, sizeof request.header) ||
        !virtio_chain_read(device->machine, chain, sizeof request.header, &request.in,
                           min64(chain->readable_bytes - sizeof request.header, sizeof request.in)))
        return false;
    if (chain->writable_bytes >= sizeof reply) {
        request.room = min64(chain->writable_bytes - sizeof reply, sizeof request.out);
        const int64_t result = perform(&request);
        const size_t size = result < 0 ? 0 : min64(result, request.room);
        reply = (struct fuse_out_header){sizeof reply + size, result < 0 ? (int)result : 0,
                                         request.header.unique};
        if (!virtio_chain_write(device->machine, chain, 0, &reply, sizeof reply) ||
            !virtio_chain_write(device->machine, chain, sizeof reply, &request.out, size))
            return false;
    }
    virtio_return(device, chain, reply.len);
    return true;
}

uint64_t virtio_fs_next_event_ns(const struct machine *machine) {
    return machine_has(machine, PART_HOST_FILES) ? machine_pc(machine)->fs.deadline_ns : NEVER_NS;
}

void virtio_fs_settle(struct machine *machine) {
    struct virtio_chain chain;
    if (machine->state.clock.now_ns < virtio_fs_next_event_ns(machine))
        return;
    machine_pc(machine)->fs.deadline_ns = NEVER_NS;
    for (unsigned queue = 0; queue < QUEUES; queue++) {
        const struct virtio_device device = device_of(machine, queue);
        // The loop is bounded, because a read into the queue's own memory could add requests.
        for (size_t i = 0; i < VIRTIO_QUEUE_CAPACITY && virtio_take(&device, &chain); i++)
            if (!serve(&device, &chain))
                virtio_break(&device);
    }
}
