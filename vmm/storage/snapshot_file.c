#include "vmm/storage/snapshot_file.h"

#include "vmm/base/allocate.h"
#include "vmm/machine/events.h"
#include "vmm/storage/parts.h"
#include "vmm/storage/tree_file.h"

static bool save(const struct snapshot *snapshot, enum content content, const char *path,
                 struct error *error) {
    struct archive_writer *writer = archive_create(path, error);
    if (!writer)
        return false;
    if (content == CONTENT_BOOT)
        archive_favour_reading(writer);
    const store_id roots[] = {snapshot->root,
                              content == CONTENT_BOOT ? 0 : snapshot->image->linux_image.disk};
    archive_put_number(writer, content);
    state_write(writer, snapshot);
    trees_write(writer, snapshot->host->store, roots, COUNT_OF(roots));
    if (content != CONTENT_BOOT) {
        image_write(writer, snapshot->image);
        for (size_t i = 0; i < HISTORIES; i++)
            history_write(writer, snapshot->histories[i]);
    }
    return archive_commit(writer, error);
}

static void expect_entries(struct archive_reader *reader, const struct snapshot *snapshot) {
    struct history_reader journal = {.history = snapshot->histories[HISTORY_JOURNAL]},
                          events = {.history = snapshot->histories[HISTORY_EVENTS]};
    for (size_t i = 0; i < history_count(journal.history); i++) {
        const struct record record = history_record(&journal, i);
        const struct entry *entry = (const struct entry *)record.bytes;
        archive_expect(reader,
                       record.size >= sizeof *entry &&
                           entry_is_well_formed(entry->kind, entry->target, entry + 1,
                                                record.size - sizeof *entry),
                       "its journal has a malformed entry");
    }
    for (size_t i = 0; i < history_count(events.history); i++)
        archive_expect(reader, history_record(&events, i).size >= sizeof(struct event),
                       "it has a malformed event");
    history_finish_reading(&journal);
    history_finish_reading(&events);
}

// A cached boot has no image of its own, and is of a machine with the parts of `booted`.
static struct snapshot *load(struct host *host, const struct image *booted, const char *path,
                             struct error *error) {
    const bool is_boot = booted != NULL;
    struct archive_reader *reader = archive_open(path, error);
    if (!reader)
        return NULL;
    uint64_t content = archive_get_number(reader);
    archive_expect(reader,
                   is_boot ? content == CONTENT_BOOT
                           : content == CONTENT_PROGRAM || content == CONTENT_LINUX,
                   "its content is not that of a snapshot");
    const struct guest_kind *guest = content == CONTENT_PROGRAM ? &program_guest : &linux_guest;
    struct snapshot *snapshot = state_read(reader, host, image_create_empty(host->store, guest));
    store_id roots[2];
    trees_read(reader, host->store, NULL, roots, COUNT_OF(roots));
    snapshot->root = roots[0];
    snapshot->image->linux_image.disk = roots[1];
    if (is_boot) {
        snapshot->image->parts = booted->parts;
    } else {
        image_read(reader, snapshot->image);
        for (size_t i = 0; i < HISTORIES; i++)
            history_read(reader, &snapshot->histories[i]);
        image_expect_sound(reader, snapshot->image);
        expect_entries(reader, snapshot);
    }
    state_expect_sound(reader, snapshot, "its state");
    if (archive_close(reader, error))
        return snapshot;
    snapshot_destroy(snapshot);
    if (content == CONTENT_RECORDING)
        fail(error, "%s is a recording, not a snapshot; `dejavm replay` opens it", path);
    return NULL;
}

bool snapshot_save(const struct snapshot *snapshot, const char *path, struct error *error) {
    return save(snapshot, snapshot->image->executable ? CONTENT_PROGRAM : CONTENT_LINUX, path,
                error);
}

struct snapshot *snapshot_load(struct host *host, const char *path, struct error *error) {
    return load(host, NULL, path, error);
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
    struct snapshot *boot = load(machine->host, machine->image, path, error);
    if (!boot)
        return false;
    struct random_streams random = machine->state.random;
    machine->engine->operations->checkout(machine->engine, boot->root);
    fields_restore(linux_guest.fields, boot->image->parts, &machine->state, boot->fields.bytes);
    machine->state.random = random;
    machine->progress.instructions = boot->progress.instructions;
    snapshot_destroy(boot);
    return true;
}
