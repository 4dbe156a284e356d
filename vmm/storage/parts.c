#include "vmm/storage/parts.h"

#include "vmm/base/allocate.h"
#include "vmm/guests/linux/guest.h"
#include "vmm/guests/program/guest.h"
#include "vmm/leaks/leaks.h"
#include "vmm/machine/events.h"
#include "vmm/storage/envelope.h"

#include <stdlib.h>

enum { MAX_FILES = 1 << 24, MAX_ANSWERS = 1 << 26, MAX_IMAGES = 1 << 16 };

static void write_files(struct archive_writer *writer, const struct nodes *files) {
    archive_limit(writer, files->count <= MAX_FILES, "2^24 files for one program");
    archive_put_number(writer, files->count);
    for (const struct node *node = files->items; node < files->items + files->count; node++) {
        archive_put_number(writer, node->parent);
        archive_put_number(writer, node->mode);
        archive_put_sized(writer, node->name, strlen(node->name));
        archive_put_buffer(writer, &node->content);
    }
}

static void read_node(struct archive_reader *reader, struct node *node) {
    struct buffer name = {0};
    node->parent = archive_get_number(reader);
    node->mode = archive_get_below(reader, 1 << 16, "a file's mode");
    archive_get_sized(reader, &name);
    buffer_append(&name, "", 1);
    node->name = (char *)name.bytes;
    archive_expect(reader, strlen(node->name) == name.size - 1, "a file's name has a NUL");
    archive_get_sized(reader, &node->content);
}

static void read_program(struct archive_reader *reader, struct image *image) {
    struct buffer file = {0};
    struct error error = {0};
    archive_get_sized(reader, &file);
    program_image(image)->executable = executable_from(file, "its program", &error);
    archive_expect(reader, program_image(image)->executable, "%s", error.message);
    archive_get_sized(reader, &program_image(image)->arguments);
    struct nodes *files = &program_image(image)->files;
    for (uint64_t count = archive_get_below(reader, MAX_FILES + 1, "the number of files");
         files->count < count && archive_is_well(reader);) {
        APPEND(*files, (struct node){0});
        read_node(reader, &files->items[files->count - 1]);
    }
    const char *problem = archive_is_well(reader) ? nodes_link(files) : NULL;
    archive_expect(reader, !problem, "in its program's files, %s", problem);
}

static void write_answers(struct archive_writer *writer, const struct answers *answers) {
    archive_limit(writer, answers->count <= MAX_ANSWERS, "2^26 answers about files");
    archive_put_number(writer, answers->early_count);
    archive_put_number(writer, answers->count);
    for (size_t i = 0; i < answers->count; i++) {
        const struct answer *answer = answers->items[i];
        archive_put_number(writer, answer->question.kind);
        archive_put_number(writer, answer->question.number);
        archive_put_sized(writer, answer->question.path, strlen(answer->question.path));
        archive_put_number(writer, answer->problem);
        if (answer->question.kind == ASK_PIECE)
            archive_put_number(writer, answer->size);
        else
            archive_put_sized(writer, answer->bytes, answer->size);
    }
}

static void read_answer(struct archive_reader *reader, struct answers *answers) {
    struct answer answer = {0};
    struct buffer path = {0}, bytes = {0};
    answer.question.kind = archive_get_number(reader);
    answer.question.number = archive_get_number(reader);
    archive_get_sized(reader, &path);
    buffer_append(&path, "", 1);
    answer.question.path = (const char *)path.bytes;
    answer.problem = archive_get_number(reader);
    if (answer.question.kind != ASK_PIECE)
        archive_get_sized(reader, &bytes);
    answer.bytes = bytes.bytes;
    answer.size = answer.question.kind == ASK_PIECE ? archive_get_number(reader) : bytes.size;
    const char *problem = answers_add_stored(answers, &answer);
    archive_expect(reader, !problem, "in answer %zu about files, %s", answers->count + 1, problem);
    buffer_free(&path);
    buffer_free(&bytes);
}

// A snapshot file has its trees before its image, so the pages may have been read already.
static void read_answers(struct archive_reader *reader, struct image *image) {
    struct answers *answers = image->answers = answers_create(image->store);
    answers->pages = image->disk;
    image->disk = 0;
    answers->early_count = archive_get_number(reader);
    const uint64_t count = archive_get_below(reader, MAX_ANSWERS + 1, "the number of answers");
    archive_expect(reader, answers->early_count <= count, "it has more early answers than answers");
    while (answers->count < count && archive_is_well(reader))
        read_answer(reader, answers);
}

// The kernel and the initramfs are left out: they are in the guest's memory from the start.
void image_write(struct archive_writer *writer, const struct image *image) {
    archive_put(writer, &image->digest, sizeof image->digest);
    archive_put_number(writer, image->parts);
    archive_put_number(writer, image->leaks);
    archive_put_buffer(writer, &image->notes);
    archive_put_buffer(writer, &image->tape.held);
    archive_put_number(writer, image->tape.is_by_lines);
    if (image->guest == &program_guest) {
        archive_put_buffer(writer, &program_image(image)->executable->file);
        archive_put_buffer(writer, &program_image(image)->arguments);
        write_files(writer, &program_image(image)->files);
    } else {
        archive_put(writer, &linux_image(image)->boot_digest,
                    sizeof linux_image(image)->boot_digest);
        archive_put_number(writer, image->disk_bytes);
        archive_put_buffer(writer, &image->job);
    }
    if (image->answers) {
        archive_put(writer, &image->stamp, sizeof image->stamp);
        write_answers(writer, image->answers);
    }
}

void image_read(struct archive_reader *reader, struct image *image) {
    archive_get(reader, &image->digest, sizeof image->digest);
    image->parts = archive_format(reader) >= FORMAT_WITH_PARTS ? archive_get_number(reader) : 0;
    archive_expect(reader, image->parts <= ALL_PARTS,
                   "its machine has a part that this DejaVM lacks; a later release may have it");
    image->leaks = archive_get_below(reader, 1 << LEAK_COUNT, "the set of leaks");
    archive_get_sized(reader, &image->notes);
    archive_get_sized(reader, &image->tape.held);
    image->tape.is_by_lines = archive_get_below(reader, 2, "the kind of input");
    if (image->guest == &program_guest) {
        read_program(reader, image);
    } else {
        archive_get(reader, &linux_image(image)->boot_digest,
                    sizeof linux_image(image)->boot_digest);
        image->disk_bytes = archive_get_number(reader);
        archive_get_sized(reader, &image->job);
    }
    if (image->parts & PART_HOST_FILES) {
        archive_get(reader, &image->stamp, sizeof image->stamp);
        read_answers(reader, image);
    }
}

void history_write(struct archive_writer *writer, const struct history *history, size_t first) {
    struct history_reader records = {.history = history};
    for (size_t i = first; i < history_count(history); i++) {
        struct record record = history_record(&records, i);
        archive_put_sized(writer, record.bytes, record.size);
    }
    archive_put_number(writer, 0); // no record is empty
    history_finish_reading(&records);
}

static void expect_record(struct archive_reader *reader, const struct buffer *record, size_t kind) {
    const struct entry *entry = (const struct entry *)record->bytes;
    if (kind == HISTORY_JOURNAL)
        archive_expect(reader,
                       record->size >= sizeof *entry &&
                           entry_is_well_formed(entry->kind, entry->target, entry + 1,
                                                record->size - sizeof *entry),
                       "its journal has a malformed entry");
    if (kind == HISTORY_EVENTS)
        archive_expect(reader, record->size >= sizeof(struct event), "it has a malformed event");
}

void history_read(struct archive_reader *reader, struct history **history, size_t kind) {
    struct buffer record = {0};
    for (archive_get_sized(reader, &record); record.size && archive_is_well(reader);
         archive_get_sized(reader, &record)) {
        expect_record(reader, &record, kind);
        history_add(history, record.bytes, record.size);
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
    snapshot->counts_instructions = archive_get_below(reader, 2, "the kind of clock");
    snapshot->progress.instructions = archive_get_number(reader);
    snapshot->progress.fold = archive_get_number(reader);
    snapshot->progress.entries = archive_get_below(reader, COUNT_LIMIT, "the number of entries");
    archive_get_sized(reader, &snapshot->fields);
    return snapshot;
}

void image_expect_sound(struct archive_reader *reader, const struct image *image) {
    const char *problem = archive_is_well(reader) ? image_check(image) : NULL;
    archive_expect(reader, !problem, "in the image, %s", problem);
}

void state_expect_sound(struct archive_reader *reader, const struct snapshot *snapshot,
                        const char *name) {
    struct error error;
    if (archive_is_well(reader) && !snapshot_check(snapshot, &error))
        archive_expect(reader, false, "in %s, %s", name, error.message);
}

size_t images_number_of(const struct images *images, const struct image *image) {
    for (size_t number = images->count; number > 0; number--)
        if (images->items[number - 1] == image)
            return number;
    return 0;
}

void images_add(struct images *images, struct image *image) {
    if (!images_number_of(images, image))
        APPEND(*images, image);
}

void images_write(struct archive_writer *writer, const struct images *images, struct roots *roots) {
    archive_limit(writer, images->count <= MAX_IMAGES, "2^16 different machines");
    archive_put_number(writer, images->count);
    for (size_t i = 0; i < images->count; i++) {
        archive_put_number(writer, images->items[i]->guest == &program_guest ? CONTENT_PROGRAM
                                                                             : CONTENT_LINUX);
        image_write(writer, images->items[i]);
        APPEND(*roots, *image_pages(images->items[i]));
    }
}

void images_read(struct archive_reader *reader, struct host *host, struct images *images) {
    uint64_t count = archive_get_below(reader, MAX_IMAGES + 1, "the number of images");
    while (images->count < count && archive_is_well(reader)) {
        uint64_t kind = archive_get_number(reader);
        archive_expect(reader, kind == CONTENT_PROGRAM || kind == CONTENT_LINUX,
                       "an image is of no known kind");
        struct image *image = image_create_empty(
            host->store, kind == CONTENT_PROGRAM ? &program_guest : &linux_guest);
        image_read(reader, image);
        APPEND(*images, image);
    }
}

void images_take_disks(struct archive_reader *reader, const struct images *images,
                       const store_id *roots) {
    for (size_t i = 0; i < images->count; i++) {
        *image_pages(images->items[i]) = roots[i];
        image_expect_sound(reader, images->items[i]);
    }
}

void images_release(struct images *images) {
    for (size_t i = 0; i < images->count; i++)
        image_release(images->items[i]);
    free(images->items);
}
