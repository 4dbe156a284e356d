#include "vmm/storage/parts.h"

#include "vmm/base/allocate.h"

#include <stdlib.h>

static void write_files(struct archive_writer *writer, const struct files *files) {
    archive_put_number(writer, files->count);
    for (const struct node *node = files->items; node < files->items + files->count; node++) {
        archive_put_number(writer, node->parent);
        archive_put_number(writer, node->mode);
        archive_put_sized(writer, node->name, strlen(node->name));
        archive_put_buffer(writer, &node->content);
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
void image_write(struct archive_writer *writer, const struct image *image) {
    archive_put(writer, &image->digest, sizeof image->digest);
    archive_put_number(writer, image->leaks);
    archive_put_buffer(writer, &image->notes);
    archive_put_buffer(writer, &image->tape.held);
    archive_put_number(writer, image->tape.is_by_lines);
    if (image->executable) {
        archive_put_buffer(writer, &image->executable->file);
        archive_put_buffer(writer, &image->arguments);
        write_files(writer, &image->files);
    } else {
        archive_put(writer, &image->linux_image.boot_digest, sizeof image->linux_image.boot_digest);
        archive_put_number(writer, image->linux_image.disk_bytes);
        archive_put_buffer(writer, &image->linux_image.job);
    }
}

void image_read(struct archive_reader *reader, struct image *image) {
    archive_get(reader, &image->digest, sizeof image->digest);
    image->leaks = archive_get_number(reader);
    archive_get_sized(reader, &image->notes);
    archive_get_sized(reader, &image->tape.held);
    image->tape.is_by_lines = archive_get_number(reader);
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

void history_write(struct archive_writer *writer, const struct history *history) {
    const struct history **records = history_records(history);
    for (size_t i = 0; records[i]; i++)
        archive_put_sized(writer, records[i]->bytes, records[i]->size);
    archive_put_number(writer, 0); // no record is empty
    free(records);
}

void history_read(struct archive_reader *reader, struct history **history) {
    struct buffer record = {0};
    for (archive_get_sized(reader, &record); record.size; archive_get_sized(reader, &record)) {
        memcpy(history_append(history, record.size), record.bytes, record.size);
        record.size = 0;
    }
    buffer_free(&record);
}

void state_write(struct archive_writer *writer, const struct snapshot *snapshot) {
    archive_put_number(writer, snapshot->counts_instructions);
    archive_put_number(writer, snapshot->progress.instructions);
    archive_put_number(writer, snapshot->progress.fold);
    archive_put_number(writer, snapshot->progress.entries);
    archive_put_buffer(writer, &snapshot->fields);
}

struct snapshot *state_read(struct archive_reader *reader, struct host *host, struct image *image) {
    struct snapshot *snapshot = allocate(sizeof *snapshot);
    snapshot->host = host;
    snapshot->image = image;
    snapshot->counts_instructions = archive_get_number(reader);
    snapshot->progress.instructions = archive_get_number(reader);
    snapshot->progress.fold = archive_get_number(reader);
    snapshot->progress.entries = archive_get_number(reader);
    archive_get_sized(reader, &snapshot->fields);
    archive_expect(reader,
                   fields_fit(image->guest->fields, snapshot->fields.bytes, snapshot->fields.size));
    return snapshot;
}
