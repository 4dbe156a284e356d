// An archive is the container format of every file that DejaVM stores. It has a header with version
// numbers, the content as a zstd stream, and a checksum of both. docs/formats.md describes it.
//
// A file that is being written gets its name only when it is complete, and no content is read until
// the checksum has been verified. After a failure all further calls do nothing, so the caller needs
// to test only the last one.
#pragma once

#include "vmm/base/bytes.h"
#include "vmm/base/error.h"

struct archive_writer;

struct archive_writer *archive_create(const char *path, struct error *error);

// Makes the file larger but quicker to read. Call it before anything is put.
void archive_favour_reading(struct archive_writer *writer);
void archive_put(struct archive_writer *writer, const void *bytes, size_t size);
void archive_put_number(struct archive_writer *writer, uint64_t number);
void archive_put_sized(struct archive_writer *writer, const void *bytes, size_t size);

// Makes a break, by ending the current zstd frame. Equal content between two breaks compresses to
// equal bytes.
void archive_break(struct archive_writer *writer);

// Fails the writer unless `is_within`, so that no file is written that the reader would refuse.
// `excess` is a constant that completes "a file holds at most".
void archive_limit(struct archive_writer *writer, bool is_within, const char *excess);
bool archive_commit(struct archive_writer *writer, struct error *error);

struct archive_reader;

struct archive_reader *archive_open(const char *path, struct error *error);

// The file's format version.
uint32_t archive_format(const struct archive_reader *reader);

// Gives zeros after a failure.
void archive_get(struct archive_reader *reader, void *bytes, size_t size);
uint64_t archive_get_number(struct archive_reader *reader);
void archive_get_sized(struct archive_reader *reader, struct buffer *bytes);

// Fails the reader, and gives 0, for a number that is too large. `name` is for the message.
uint64_t archive_get_below(struct archive_reader *reader, uint64_t limit, const char *name);

// How much of the file, and of its content, lies before a break, or between two.
struct archive_extent {
    uint64_t file_bytes, content_bytes;
};

// False unless the reader stands at a break.
bool archive_locate_break(const struct archive_reader *reader, struct archive_extent *before);

// Copies bytes of the file itself, without decompressing them.
void archive_copy(struct archive_reader *reader, uint64_t offset, void *bytes, size_t size);

// If the reader stands at a break and the file continues with exactly these compressed bytes, this
// skips them and returns true.
bool archive_skip(struct archive_reader *reader, const uint8_t *frames, struct archive_extent size);

// Fails the reader unless `condition` holds, with a text that completes "FILE is damaged:".
// Returns whether all is still well.
__attribute__((format(printf, 3, 4))) bool archive_expect(struct archive_reader *reader,
                                                          bool condition, const char *format, ...);
bool archive_is_well(const struct archive_reader *reader);

// Fails also if there is content left.
bool archive_close(struct archive_reader *reader, struct error *error);
