// Writes and reads the pieces that snapshot files, bundles and recordings have in common: images,
// states and histories.
#pragma once

#include "vmm/machine/snapshot.h"
#include "vmm/storage/archive.h"

// The first number of a file's content.
enum content {
    CONTENT_PROGRAM = 1,
    CONTENT_LINUX,
    CONTENT_BOOT,
    CONTENT_RECORDING,
    CONTENT_BUNDLE
};

static inline void archive_put_buffer(struct archive_writer *writer, const struct buffer *buffer) {
    archive_put_sized(writer, buffer->bytes, buffer->size);
}

// These handle a whole image except for its disk, which is stored with the other trees.
void image_write(struct archive_writer *writer, const struct image *image);
void image_read(struct archive_reader *reader, struct image *image);

// These handle a snapshot except for its image, its memory and its histories. The snapshot that is
// read takes over the caller's reference to the image.
void state_write(struct archive_writer *writer, const struct snapshot *snapshot);
struct snapshot *state_read(struct archive_reader *reader, struct host *host, struct image *image);

// These check what was read, and fail the reader if it is not safe to run. Nothing may be used
// before they have passed, first for the image and then for its states. The trees must have been
// read already. `name` is for the message.
void image_expect_sound(struct archive_reader *reader, const struct image *image);
void state_expect_sound(struct archive_reader *reader, const struct snapshot *snapshot,
                        const char *name);

// Writes the records from the index `first` on. Reading adds them to a history, and checks them as
// far as its kind, a HISTORY_ number, asks.
void history_write(struct archive_writer *writer, const struct history *history, size_t first);
void history_read(struct archive_reader *reader, struct history **history, size_t kind);

// The distinct images of a file's snapshots, numbered from 1.
struct images {
    struct image **items;
    size_t count, capacity;
};

// The trees of a file: the disk of each image, and then the memory of each snapshot.
struct roots {
    store_id *items;
    size_t count, capacity;
};

// Adds an image unless it is there, without taking a reference.
void images_add(struct images *images, struct image *image);
size_t images_number_of(const struct images *images, const struct image *image);

// Also adds their disks to the roots.
void images_write(struct archive_writer *writer, const struct images *images, struct roots *roots);

// Reading has three steps. First read the images. Once the trees have been read, give the images
// their disks. Finally release the list.
void images_read(struct archive_reader *reader, struct host *host, struct images *images);
void images_take_disks(struct archive_reader *reader, const struct images *images,
                       const store_id *roots);
void images_release(struct images *images);
