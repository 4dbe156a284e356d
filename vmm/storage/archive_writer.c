#include "vmm/storage/archive.h"

#include "vmm/base/allocate.h"
#include "vmm/storage/envelope.h"
#include "vmm/storage/replacement.h"

#include <errno.h>
#include <stdlib.h>
#include <zstd.h>

enum { COMPRESSION_LEVEL = 3, LIGHT_LEVEL = -20, COMPRESSION_THREADS = 2 };

struct archive_writer {
    struct replacement file;
    ZSTD_CCtx *compressor;
    ZSTD_outBuffer piece;
    struct hash checksum;
    uint64_t content_bytes, file_bytes; // the second without `piece`
    const char *excess;                 // the limit that the content has passed
};

struct archive_writer *archive_create(const char *path, struct error *error) {
    struct archive_writer *writer = allocate(sizeof *writer);
    if (!replacement_start(&writer->file, path, error)) {
        free(writer);
        return NULL;
    }
    writer->compressor = ZSTD_createCCtx();
    if (!writer->compressor)
        fatal_errno("the host is out of memory");
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_nbWorkers, COMPRESSION_THREADS);
    writer->piece = (ZSTD_outBuffer){allocate(PIECE_BYTES), PIECE_BYTES, sizeof OUR_HEADER};
    memcpy(writer->piece.dst, &OUR_HEADER, sizeof OUR_HEADER);
    return writer;
}

void archive_favour_reading(struct archive_writer *writer) {
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, LIGHT_LEVEL);
}

static bool has_failed(const struct archive_writer *writer) {
    return writer->file.problem || writer->excess;
}

void archive_limit(struct archive_writer *writer, bool is_within, const char *excess) {
    if (!is_within && !writer->excess)
        writer->excess = excess;
}

static void write_piece(struct archive_writer *writer) {
    if (writer->piece.pos)
        writer->checksum = hash_extend(writer->checksum, writer->piece.dst, writer->piece.pos);
    replacement_write(&writer->file, writer->piece.dst, writer->piece.pos);
    writer->file_bytes += writer->piece.pos;
    writer->piece.pos = 0;
}

static void compress(struct archive_writer *writer, ZSTD_inBuffer input,
                     ZSTD_EndDirective directive) {
    for (size_t left = 1;
         !has_failed(writer) && (directive == ZSTD_e_end ? left > 0 : input.pos < input.size);) {
        left = ZSTD_compressStream2(writer->compressor, &writer->piece, &input, directive);
        if (ZSTD_isError(left))
            writer->file.problem = ENOMEM;
        if (writer->piece.pos == PIECE_BYTES)
            write_piece(writer);
    }
}

void archive_put(struct archive_writer *writer, const void *bytes, size_t size) {
    writer->content_bytes += size;
    archive_limit(writer, writer->content_bytes <= MAX_CONTENT_BYTES, "64 GiB of content");
    compress(writer, (ZSTD_inBuffer){bytes, size, 0}, ZSTD_e_continue);
}

void archive_put_number(struct archive_writer *writer, uint64_t number) {
    archive_put(writer, &number, sizeof number);
}

void archive_put_sized(struct archive_writer *writer, const void *bytes, size_t size) {
    archive_put_number(writer, size);
    archive_put(writer, bytes, size);
}

void archive_break(struct archive_writer *writer) {
    compress(writer, (ZSTD_inBuffer){0}, ZSTD_e_end);
}

static void put_uncompressed(struct archive_writer *writer, const uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        ((uint8_t *)writer->piece.dst)[writer->piece.pos++] = bytes[i];
        if (writer->piece.pos == PIECE_BYTES)
            write_piece(writer);
    }
}

// With frames that zstd skips.
static void pad(struct archive_writer *writer) {
    static const struct {
        uint32_t magic, size;
        uint8_t zeros[4096];
    } frame = {.magic = ZSTD_MAGIC_SKIPPABLE_START, .size = sizeof frame.zeros};
    while (!has_failed(writer) &&
           writer->content_bytes > most_content_bytes(writer->file_bytes + writer->piece.pos))
        put_uncompressed(writer, (const uint8_t *)&frame, sizeof frame);
}

bool archive_commit(struct archive_writer *writer, struct error *error) {
    archive_break(writer);
    pad(writer);
    write_piece(writer);
    replacement_write(&writer->file, &writer->checksum, sizeof writer->checksum);
    bool is_written = !writer->excess && replacement_finish(&writer->file, error);
    if (writer->excess) {
        fail(error, "cannot write %s: a file holds at most %s", writer->file.path, writer->excess);
        replacement_abandon(&writer->file);
    }
    ZSTD_freeCCtx(writer->compressor);
    free(writer->piece.dst);
    free(writer);
    return is_written;
}
