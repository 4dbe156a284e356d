#include "vmm/storage/snapshot_file.h"

#include "vmm/base/allocate.h"
#include "vmm/guests/linux/guest.h"
#include "vmm/guests/program/guest.h"
#include "vmm/storage/parts.h"
#include "vmm/storage/tree_file.h"

#include <stdlib.h>

static bool save(const struct snapshot *snapshot, enum content content, const char *path,
                 struct error *error) {
    struct archive_writer *writer = archive_create(path, error);
    if (!writer)
        return false;
    if (content == CONTENT_BOOT)
        archive_favour_reading(writer);
    const store_id roots[] = {snapshot->root,
                              content == CONTENT_BOOT ? 0 : *image_pages(snapshot->image)};
    archive_put_number(writer, content);
    state_write(writer, snapshot);
    trees_write(writer, snapshot->host->store, roots, COUNT_OF(roots));
    if (content != CONTENT_BOOT) {
        image_write(writer, snapshot->image);
        for (size_t i = 0; i < HISTORIES; i++)
            history_write(writer, snapshot->histories[i], 0);
    }
    return archive_commit(writer, error);
}

// Reads all of a file's content but its first number, which is `content`. A cached boot has no
// image of its own, and is of a machine with the parts of `booted`.
static struct snapshot *read_content(struct archive_reader *reader, uint64_t content,
                                     struct host *host, const struct image *booted) {
    archive_expect(reader,
                   booted ? content == CONTENT_BOOT
                          : content == CONTENT_PROGRAM || content == CONTENT_LINUX,
                   "its content is not that of a snapshot");
    const struct guest_kind *guest = content == CONTENT_PROGRAM ? &program_guest : &linux_guest;
    struct snapshot *snapshot = state_read(reader, host, image_create_empty(host->store, guest));
    store_id roots[2];
    trees_read(reader, host->store, NULL, roots, COUNT_OF(roots));
    snapshot->root = roots[0];
    snapshot->image->disk = roots[1];
    if (booted) {
        snapshot->image->parts = booted->parts;
    } else {
        image_read(reader, snapshot->image);
        for (size_t i = 0; i < HISTORIES; i++)
            history_read(reader, &snapshot->histories[i], i);
        image_expect_sound(reader, snapshot->image);
    }
    state_expect_sound(reader, snapshot, "its state");
    return snapshot;
}

bool snapshot_save(const struct snapshot *snapshot, const char *path, struct error *error) {
    return save(snapshot,
                snapshot->image->guest == &program_guest ? CONTENT_PROGRAM : CONTENT_LINUX, path,
                error);
}

struct snapshot *snapshot_read(struct archive_reader *reader, uint64_t content, struct host *host) {
    return read_content(reader, content, host, NULL);
}

bool boot_save(struct machine *machine, const char *path, struct error *error) {
    struct snapshot *snapshot = snapshot_take(machine);
    bool is_saved = save(snapshot, CONTENT_BOOT, path, error);
    snapshot_destroy(snapshot);
    return is_saved;
}

// The boot draws nothing from the seed's streams, so the machine's own are as the boot would leave
// them.
bool boot_load(struct machine *machine, const char *path, struct error *error) {
    struct archive_reader *reader = archive_open(path, error);
    if (!reader)
        return false;
    struct snapshot *boot =
        read_content(reader, archive_get_number(reader), machine->host, machine->image);
    if (!archive_close(reader, error)) {
        snapshot_destroy(boot);
        return false;
    }
    const struct random_streams random = machine->state.random;
    const struct sources sources = machine->state.sources;
    const size_t fault_bytes =
        offsetof(struct faults, items) + machine->state.faults.count * sizeof(struct fault);
    void *faults = duplicate(&machine->state.faults, fault_bytes);
    const uint64_t is_id_due = machine_pc(machine)->oversight.is_id_due;
    machine->engine->operations->checkout(machine->engine, boot->root);
    fields_restore(linux_guest.fields, boot->image->parts, &machine->state, boot->fields.bytes);
    machine->state.random = random;
    machine->state.sources = sources;
    memcpy(&machine->state.faults, faults, fault_bytes);
    free(faults);
    machine_pc(machine)->oversight.is_id_due = is_id_due;
    machine->progress.instructions = boot->progress.instructions;
    snapshot_destroy(boot);
    return true;
}
