#include "vmm/storage/snapshot_file.h"

#include "vmm/base/allocate.h"
#include "vmm/storage/tree_file.h"

#include <stdlib.h>

enum content { CONTENT_PROGRAM = 1, CONTENT_LINUX, CONTENT_BOOT };

static void put_buffer(struct archive_writer *writer, const struct buffer *buffer) {
    archive_put_sized(writer, buffer->bytes, buffer->size);
}

static void write_files(struct archive_writer *writer, const struct files *files) {
    archive_put_number(writer, files->count);
    for (const struct node *node = files->items; node < files->items + files->count; node++) {
        archive_put_number(writer, node->parent);
        archive_put_number(writer, node->mode);
        archive_put_sized(writer, node->name, strlen(node->name));
        put_buffer(writer, &node->content);
    }
}

static void read_files(struct archive_reader *reader, struct files *files) {
    uint64_t count = archive_get_number(reader);
    for (uint64_t i = 0; i < count && archive_expect(reader, count > NODE_URANDOM); i++) {
        uint64_t parent = archive_get_number(reader), mode = archive_get_number(reader);
        struct buffer name = {0};
        archive_get_sized(reader, &name);
        buffer_append(&name, "", 1);
        if (archive_expect(reader, parent < max64(i, 1)) &&
            archive_expect(reader, files_add(files, parent, (char *)name.bytes, mode) == i))
            archive_get_sized(reader, &files->items[i].content);
        buffer_free(&name);
    }
}

// The kernel and the initramfs are left out: they are in the guest's memory from the start.
static void write_image(struct archive_writer *writer, const struct image *image) {
    archive_put(writer, &image->digest, sizeof image->digest);
    archive_put_number(writer, image->leaks);
    put_buffer(writer, &image->notes);
    put_buffer(writer, &image->tape.held);
    if (image->executable) {
        put_buffer(writer, &image->executable->file);
        put_buffer(writer, &image->arguments);
        write_files(writer, &image->files);
    } else {
        archive_put(writer, &image->linux_image.boot_digest, sizeof image->linux_image.boot_digest);
        archive_put_number(writer, image->linux_image.disk_bytes);
        put_buffer(writer, &image->linux_image.job);
    }
}

static void read_image(struct archive_reader *reader, struct image *image) {
    archive_get(reader, &image->digest, sizeof image->digest);
    image->leaks = archive_get_number(reader);
    archive_get_sized(reader, &image->notes);
    archive_get_sized(reader, &image->tape.held);
    if (image->guest == &program_guest) {
        struct buffer file = {0};
        archive_get_sized(reader, &file);
        image->executable = executable_from(file, "", &(struct error){0});
        archive_get_sized(reader, &image->arguments);
        archive_expect(reader, image->executable && image->arguments.size &&
                                   image->arguments.bytes[image->arguments.size - 1] == 0);
        read_files(reader, &image->files);
    } else {
        archive_get(reader, &image->linux_image.boot_digest, sizeof image->linux_image.boot_digest);
        image->linux_image.disk_bytes = archive_get_number(reader);
        archive_get_sized(reader, &image->linux_image.job);
    }
}

static void write_history(struct archive_writer *writer, const struct history *history) {
    const struct history **records = history_records(history);
    for (size_t i = 0; records[i]; i++)
        archive_put_sized(writer, records[i]->bytes, records[i]->size);
    archive_put_number(writer, 0); // no record is empty
    free(records);
}

static void read_history(struct archive_reader *reader, struct history **history) {
    struct buffer record = {0};
    for (archive_get_sized(reader, &record); record.size; archive_get_sized(reader, &record)) {
        memcpy(history_append(history, record.size), record.bytes, record.size);
        record.size = 0;
    }
    buffer_free(&record);
}

static bool save(const struct snapshot *snapshot, enum content content, const char *path,
                 struct error *error) {
    struct archive_writer *writer = archive_create(path, error);
    if (!writer)
        return false;
    const store_id roots[] = {snapshot->root,
                              content == CONTENT_BOOT ? 0 : snapshot->image->linux_image.disk};
    archive_put_number(writer, content);
    archive_put_number(writer, snapshot->counts_instructions);
    archive_put(writer, &snapshot->progress, sizeof snapshot->progress);
    put_buffer(writer, &snapshot->fields);
    trees_write(writer, snapshot->host->store, roots, COUNT_OF(roots));
    if (content != CONTENT_BOOT) {
        write_image(writer, snapshot->image);
        for (size_t i = 0; i < HISTORIES; i++)
            write_history(writer, snapshot->histories[i]);
    }
    return archive_commit(writer, error);
}

static struct snapshot *load(struct host *host, bool is_boot, const char *path,
                             struct error *error) {
    struct archive_reader *reader = archive_open(path, error);
    if (!reader)
        return NULL;
    uint64_t content = archive_get_number(reader);
    archive_expect(reader, is_boot ? content == CONTENT_BOOT
                                   : content == CONTENT_PROGRAM || content == CONTENT_LINUX);
    struct snapshot *snapshot = allocate(sizeof *snapshot);
    snapshot->host = host;
    snapshot->image =
        image_create_empty(host->store, content == CONTENT_PROGRAM ? &program_guest : &linux_guest);
    snapshot->counts_instructions = archive_get_number(reader);
    archive_get(reader, &snapshot->progress, sizeof snapshot->progress);
    archive_get_sized(reader, &snapshot->fields);
    archive_expect(reader, fields_fit(snapshot->image->guest->fields, snapshot->fields.bytes,
                                      snapshot->fields.size));
    store_id roots[2];
    trees_read(reader, host->store, roots, COUNT_OF(roots));
    snapshot->root = roots[0];
    snapshot->image->linux_image.disk = roots[1];
    if (!is_boot) {
        read_image(reader, snapshot->image);
        for (size_t i = 0; i < HISTORIES; i++)
            read_history(reader, &snapshot->histories[i]);
    }
    if (archive_close(reader, error))
        return snapshot;
    snapshot_destroy(snapshot);
    return NULL;
}

bool snapshot_save(const struct snapshot *snapshot, const char *path, struct error *error) {
    return save(snapshot, snapshot->image->executable ? CONTENT_PROGRAM : CONTENT_LINUX, path,
                error);
}

struct snapshot *snapshot_load(struct host *host, const char *path, struct error *error) {
    return load(host, false, path, error);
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
    struct snapshot *boot = load(machine->host, true, path, error);
    if (!boot)
        return false;
    struct random_streams random = machine->state.random;
    machine->engine->operations->checkout(machine->engine, boot->root);
    fields_restore(linux_guest.fields, &machine->state, boot->fields.bytes);
    machine->state.random = random;
    machine->progress = boot->progress;
    snapshot_destroy(boot);
    return true;
}
