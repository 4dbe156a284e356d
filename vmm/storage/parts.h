// What snapshot files and recordings have in common.
#pragma once

#include "vmm/machine/snapshot.h"
#include "vmm/storage/archive.h"

// The first number of a file's content.
enum content { CONTENT_PROGRAM = 1, CONTENT_LINUX, CONTENT_BOOT, CONTENT_RECORDING };

static inline void archive_put_buffer(struct archive_writer *writer, const struct buffer *buffer) {
    archive_put_sized(writer, buffer->bytes, buffer->size);
}

// All but the disk, which goes with the other trees.
void image_write(struct archive_writer *writer, const struct image *image);
void image_read(struct archive_reader *reader, struct image *image);

// All but the image, the memory and the histories. The snapshot that is read takes over a reference
// to the image.
void state_write(struct archive_writer *writer, const struct snapshot *snapshot);
struct snapshot *state_read(struct archive_reader *reader, struct host *host, struct image *image);

// Nothing that was read may be used before these have passed, first the image and then its states.
// They need the trees. `name` is for the message.
void image_expect_sound(struct archive_reader *reader, const struct image *image);
void state_expect_sound(struct archive_reader *reader, const struct snapshot *snapshot,
                        const char *name);

void history_write(struct archive_writer *writer, const struct history *history);
void history_read(struct archive_reader *reader, struct history **history);
