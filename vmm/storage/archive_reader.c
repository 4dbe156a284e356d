// The file is read twice, a piece at a time: first for its checksum, and then for its content. If
// it changes in between, that is no worse than a forged file, which the callers must cope with
// anyway.
#include "vmm/storage/archive.h"

#include "vmm/base/allocate.h"
#include "vmm/storage/envelope.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

enum { MAX_WINDOW_BITS = 23 };

struct archive_reader {
    uint32_t format;
    const char *path;
    int descriptor;
    uint64_t offset, end; // of the next piece, and of the checksum
    uint8_t *piece;
    ZSTD_inBuffer input;
    ZSTD_DCtx *decompressor;
    bool is_between_frames;
    uint64_t content_bytes, most_content_bytes;
    bool has_failed;
    struct error error;
};

bool archive_expect(struct archive_reader *reader, bool condition, const char *format, ...) {
    if (condition || reader->has_failed)
        return !reader->has_failed;
    struct error reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.message, sizeof reason.message, format, arguments);
    va_end(arguments);
    reader->has_failed = true;
    return fail(&reader->error, "%s is damaged: %s", reader->path, reason.message);
}

uint32_t archive_format(const struct archive_reader *reader) {
    return reader->format;
}

bool archive_is_well(const struct archive_reader *reader) {
    return !reader->has_failed;
}

static bool read_at(struct archive_reader *reader, uint64_t offset, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got =
            pread(reader->descriptor, (uint8_t *)bytes + done, size - done, (off_t)(offset + done));
        if (got < 0) {
            reader->has_failed = true;
            return fail_errno(&reader->error, "cannot read %s", reader->path);
        }
        if (!archive_expect(reader, got > 0, "it is cut short"))
            return false;
        done += got;
    }
    return true;
}

// False at the end, too.
static bool read_piece(struct archive_reader *reader) {
    size_t size = min64(reader->end - reader->offset, PIECE_BYTES);
    reader->input = (ZSTD_inBuffer){reader->piece, size, 0};
    reader->offset += size;
    return size && read_at(reader, reader->offset - size, reader->piece, size);
}

static bool open_file(struct archive_reader *reader, uint64_t *size) {
    struct stat status;
    reader->descriptor = open(reader->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (reader->descriptor < 0 || fstat(reader->descriptor, &status))
        return fail_errno(&reader->error, "cannot open %s", reader->path);
    *size = status.st_size;
    return S_ISREG(status.st_mode) ||
           fail(&reader->error, "%s is %s", reader->path,
                S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
}

static bool check_header(struct archive_reader *reader, uint64_t size) {
    struct envelope_header header = {0};
    if (!read_at(reader, 0, &header, min64(size, sizeof header)))
        return false;
    if (memcmp(header.magic, OUR_HEADER.magic, sizeof header.magic) != 0)
        return fail(&reader->error, "%s is not a DejaVM snapshot or recording", reader->path);
    if (!archive_expect(reader, size >= sizeof header + sizeof(struct hash), "it is cut short"))
        return false;
    reader->format = header.format_version;
    if (reader->format < FIRST_FORMAT || reader->format > FORMAT_VERSION ||
        header.machine_version != MACHINE_VERSION)
        return fail(
            &reader->error,
            "%s has format version %u and machine version %u, and this DejaVM reads up to %d "
            "and %d: it is from a later release, or damaged",
            reader->path, header.format_version, header.machine_version, FORMAT_VERSION,
            MACHINE_VERSION);
    return archive_expect(reader, size <= MAX_FILE_BYTES, "it is larger than %" PRIu64 " GiB",
                          MAX_FILE_BYTES >> 30);
}

static bool check_sum(struct archive_reader *reader) {
    struct hash made = {0}, stored = {0};
    while (read_piece(reader))
        made = hash_extend(made, reader->piece, reader->input.size);
    return archive_is_well(reader) && read_at(reader, reader->end, &stored, sizeof stored) &&
           archive_expect(reader, hash_equal(made, stored),
                          "its checksum does not match, so it was cut short or changed");
}

static bool start(struct archive_reader *reader) {
    uint64_t size = 0;
    if (!open_file(reader, &size) || !check_header(reader, size))
        return false;
    reader->end = size - sizeof(struct hash);
    reader->piece = allocate(min64(size, PIECE_BYTES));
    if (!check_sum(reader))
        return false;
    reader->offset = sizeof(struct envelope_header);
    reader->most_content_bytes = most_content_bytes(size);
    reader->decompressor = ZSTD_createDCtx();
    if (!reader->decompressor)
        fatal_errno("the host is out of memory");
    ZSTD_DCtx_setParameter(reader->decompressor, ZSTD_d_windowLogMax, MAX_WINDOW_BITS);
    return true;
}

struct archive_reader *archive_open(const char *path, struct error *error) {
    struct archive_reader *reader = allocate(sizeof *reader);
    reader->path = path;
    if (start(reader))
        return reader;
    reader->has_failed = true;
    archive_close(reader, error);
    return NULL;
}

// Returns how many bytes there were. zstd may have some ready when the file has ended.
static size_t decompress(struct archive_reader *reader, void *bytes, size_t size) {
    ZSTD_outBuffer output = {bytes, size, 0};
    while (output.pos < size) {
        if (reader->input.pos == reader->input.size)
            read_piece(reader);
        if (reader->has_failed)
            break;
        size_t before = output.pos + reader->input.pos;
        size_t result = ZSTD_decompressStream(reader->decompressor, &output, &reader->input);
        if (ZSTD_isError(result))
            archive_expect(reader, false, "it cannot be decompressed (%s)",
                           ZSTD_getErrorName(result));
        if (output.pos + reader->input.pos == before)
            break;
        reader->is_between_frames = result == 0;
    }
    return output.pos;
}

static bool has_room(struct archive_reader *reader, uint64_t size) {
    return archive_expect(reader, size <= reader->most_content_bytes - reader->content_bytes,
                          "it claims more content than a file of its size may have");
}

void archive_get(struct archive_reader *reader, void *bytes, size_t size) {
    if (has_room(reader, size)) {
        reader->content_bytes += size;
        archive_expect(reader, decompress(reader, bytes, size) == size, "its content ends early");
    }
    if (reader->has_failed)
        memset(bytes, 0, size);
}

uint64_t archive_get_number(struct archive_reader *reader) {
    uint64_t number = 0;
    archive_get(reader, &number, sizeof number);
    return number;
}

uint64_t archive_get_below(struct archive_reader *reader, uint64_t limit, const char *name) {
    uint64_t number = archive_get_number(reader);
    bool fits =
        archive_expect(reader, number < limit, "%s is %" PRIu64 ", and can be at most %" PRIu64,
                       name, number, limit - 1);
    return fits ? number : 0;
}

// By pieces, so that a wrong size cannot ask for more memory than the file has content.
void archive_get_sized(struct archive_reader *reader, struct buffer *bytes) {
    for (uint64_t left = archive_get_number(reader), piece; left && has_room(reader, left);
         left -= piece) {
        piece = min64(left, PIECE_BYTES);
        archive_get(reader, buffer_extend(bytes, piece), piece);
    }
}

bool archive_locate_break(const struct archive_reader *reader, struct archive_extent *before) {
    *before = (struct archive_extent){reader->offset - (reader->input.size - reader->input.pos),
                                      reader->content_bytes};
    return reader->is_between_frames && !reader->has_failed;
}

void archive_copy(struct archive_reader *reader, uint64_t offset, void *bytes, size_t size) {
    if (reader->has_failed || !read_at(reader, offset, bytes, size))
        memset(bytes, 0, size);
}

bool archive_skip(struct archive_reader *reader, const uint8_t *frames,
                  struct archive_extent size) {
    struct archive_extent before;
    if (!archive_locate_break(reader, &before) || size.file_bytes > reader->end - before.file_bytes)
        return false;
    reader->offset = before.file_bytes;
    reader->input = (ZSTD_inBuffer){0};
    for (uint64_t done = 0, part; done < size.file_bytes; done += part) {
        part = min64(size.file_bytes - done, PIECE_BYTES);
        if (!read_at(reader, before.file_bytes + done, reader->piece, part) ||
            memcmp(reader->piece, frames + done, part) != 0)
            return false;
    }
    if (!has_room(reader, size.content_bytes))
        return false;
    reader->offset += size.file_bytes;
    reader->content_bytes += size.content_bytes;
    return true;
}

bool archive_close(struct archive_reader *reader, struct error *error) {
    uint8_t more;
    bool is_whole =
        !reader->has_failed &&
        archive_expect(reader, !decompress(reader, &more, 1), "it goes on after its end") &&
        archive_expect(reader, reader->is_between_frames, "its compressed stream has no end");
    if (!is_whole)
        *error = reader->error;
    if (reader->descriptor >= 0)
        close(reader->descriptor);
    ZSTD_freeDCtx(reader->decompressor);
    free(reader->piece);
    free(reader);
    return is_whole;
}
