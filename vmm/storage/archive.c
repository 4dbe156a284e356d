#include "vmm/storage/archive.h"

#include "vmm/base/allocate.h"
#include "vmm/base/file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

// The second changes whenever the same state would be saved differently, or would run differently.
enum { FORMAT_VERSION = 1, MACHINE_VERSION = 1 };

enum { PIECE_BYTES = 1 << 20, COMPRESSION_LEVEL = 1 };

struct header {
    char magic[8];
    uint32_t format_version, machine_version;
};

static const struct header our_header = {"DEJAVM\r\n", FORMAT_VERSION, MACHINE_VERSION};

// The checksum is chained over pieces of PIECE_BYTES, so that it can be made while writing.
static struct hash checksum_of(const uint8_t *bytes, size_t size) {
    struct hash checksum = {0};
    for (size_t at = 0; at < size; at += PIECE_BYTES)
        checksum = hash_extend(checksum, bytes + at, min64(size - at, PIECE_BYTES));
    return checksum;
}

struct archive_writer {
    const char *path;
    char *temporary_path;
    FILE *file;
    int problem; // an errno
    ZSTD_CCtx *compressor;
    ZSTD_outBuffer piece;
    struct hash checksum;
};

// The name that a link points at, so that the link stays one.
static char *temporary_name(struct archive_writer *writer, const char *path) {
    writer->path = realpath(path, NULL);
    if (!writer->path)
        writer->path = duplicate_text(path);
    char *name = allocate(strlen(writer->path) + 32);
    sprintf(name, "%s.%d.part", writer->path, getpid());
    return name;
}

static void free_writer(struct archive_writer *writer) {
    ZSTD_freeCCtx(writer->compressor);
    free(writer->piece.dst);
    free(writer->temporary_path);
    free((char *)writer->path);
    free(writer);
}

struct archive_writer *archive_create(const char *path, struct error *error) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        fail(error, "cannot write %s: it is not a regular file", path);
        return NULL;
    }
    struct archive_writer *writer = allocate(sizeof *writer);
    writer->temporary_path = temporary_name(writer, path);
    writer->compressor = ZSTD_createCCtx();
    writer->file = writer->compressor ? fopen(writer->temporary_path, "wbe") : NULL;
    if (!writer->file) {
        fail_errno(error, "cannot write %s", path);
        free_writer(writer);
        return NULL;
    }
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    writer->piece = (ZSTD_outBuffer){memcpy(allocate(PIECE_BYTES), &our_header, sizeof our_header),
                                     PIECE_BYTES, sizeof our_header};
    return writer;
}

static void write_out(struct archive_writer *writer, const void *bytes, size_t size) {
    if (!writer->problem && fwrite(bytes, 1, size, writer->file) != size)
        writer->problem = errno;
}

static void write_piece(struct archive_writer *writer) {
    if (writer->piece.pos)
        writer->checksum = hash_extend(writer->checksum, writer->piece.dst, writer->piece.pos);
    write_out(writer, writer->piece.dst, writer->piece.pos);
    writer->piece.pos = 0;
}

static void compress(struct archive_writer *writer, ZSTD_inBuffer input,
                     ZSTD_EndDirective directive) {
    for (size_t left = 1;
         !writer->problem && (directive == ZSTD_e_end ? left > 0 : input.pos < input.size);) {
        left = ZSTD_compressStream2(writer->compressor, &writer->piece, &input, directive);
        if (ZSTD_isError(left))
            writer->problem = ENOMEM;
        if (writer->piece.pos == PIECE_BYTES)
            write_piece(writer);
    }
}

void archive_put(struct archive_writer *writer, const void *bytes, size_t size) {
    compress(writer, (ZSTD_inBuffer){bytes, size, 0}, ZSTD_e_continue);
}

void archive_put_number(struct archive_writer *writer, uint64_t number) {
    archive_put(writer, &number, sizeof number);
}

void archive_put_sized(struct archive_writer *writer, const void *bytes, size_t size) {
    archive_put_number(writer, size);
    archive_put(writer, bytes, size);
}

bool archive_commit(struct archive_writer *writer, struct error *error) {
    compress(writer, (ZSTD_inBuffer){0}, ZSTD_e_end);
    write_piece(writer);
    write_out(writer, &writer->checksum, sizeof writer->checksum);
    if (!writer->problem && (fflush(writer->file) || fsync(fileno(writer->file))))
        writer->problem = errno;
    if ((fclose(writer->file) && !writer->problem) ||
        (!writer->problem && rename(writer->temporary_path, writer->path)))
        writer->problem = errno;
    bool is_written = !writer->problem;
    if (!is_written) {
        unlink(writer->temporary_path);
        fail(error, "cannot write %s: %s", writer->path, strerror(writer->problem));
    }
    free_writer(writer);
    return is_written;
}

struct archive_reader {
    const char *path;
    struct buffer file;
    ZSTD_DCtx *decompressor;
    ZSTD_inBuffer input;
    bool has_failed;
};

static bool verify(const struct buffer *file, const char *path, struct error *error) {
    struct header header = {0};
    struct hash checksum;
    if (file->size)
        memcpy(&header, file->bytes, min64(file->size, sizeof header));
    if (memcmp(header.magic, our_header.magic, sizeof header.magic) != 0)
        return fail(error, "%s is not a DejaVM snapshot", path);
    if (file->size < sizeof header + sizeof checksum)
        return fail(error, "%s is damaged: it is cut short", path);
    if (header.format_version != FORMAT_VERSION || header.machine_version != MACHINE_VERSION)
        return fail(error,
                    "%s has format version %u and machine version %u, and this DejaVM reads %d and "
                    "%d: it is from a later release, or damaged",
                    path, header.format_version, header.machine_version, FORMAT_VERSION,
                    MACHINE_VERSION);
    memcpy(&checksum, file->bytes + file->size - sizeof checksum, sizeof checksum);
    return hash_equal(checksum, checksum_of(file->bytes, file->size - sizeof checksum)) ||
           fail(error, "%s is damaged: its checksum does not match, so it was cut short or changed",
                path);
}

struct archive_reader *archive_open(const char *path, struct error *error) {
    struct archive_reader *reader = allocate(sizeof *reader);
    if (!file_read(path, SIZE_MAX / 2, &reader->file, error) ||
        !verify(&reader->file, path, error)) {
        buffer_free(&reader->file);
        free(reader);
        return NULL;
    }
    reader->path = path;
    reader->decompressor = ZSTD_createDCtx();
    reader->has_failed = !reader->decompressor;
    reader->input = (ZSTD_inBuffer){reader->file.bytes, reader->file.size - sizeof(struct hash),
                                    sizeof(struct header)};
    return reader;
}

bool archive_expect(struct archive_reader *reader, bool condition) {
    reader->has_failed |= !condition;
    return !reader->has_failed;
}

void archive_get(struct archive_reader *reader, void *bytes, size_t size) {
    for (ZSTD_outBuffer output = {bytes, size, 0}; output.pos < size && !reader->has_failed;) {
        size_t before = output.pos + reader->input.pos;
        size_t result = ZSTD_decompressStream(reader->decompressor, &output, &reader->input);
        archive_expect(reader, !ZSTD_isError(result) && output.pos + reader->input.pos > before);
    }
    if (reader->has_failed)
        memset(bytes, 0, size);
}

uint64_t archive_get_number(struct archive_reader *reader) {
    uint64_t number;
    archive_get(reader, &number, sizeof number);
    return number;
}

// By pieces, so that a wrong size cannot ask for more memory than the file has content.
void archive_get_sized(struct archive_reader *reader, struct buffer *bytes) {
    for (uint64_t left = archive_get_number(reader), piece; left && !reader->has_failed;
         left -= piece) {
        piece = min64(left, PIECE_BYTES);
        archive_get(reader, buffer_extend(bytes, piece), piece);
    }
}

bool archive_close(struct archive_reader *reader, struct error *error) {
    bool is_whole =
        !reader->has_failed ||
        fail(error, "%s is damaged: its content is not that of a snapshot", reader->path);
    ZSTD_freeDCtx(reader->decompressor);
    buffer_free(&reader->file);
    free(reader);
    return is_whole;
}
