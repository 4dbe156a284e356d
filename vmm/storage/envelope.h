// The envelope is the header and the checksum around an archive's content (archive.h). This file
// has the constants that the writer and the reader must agree on. docs/formats.md describes them.
#pragma once

#include "vmm/memory/store.h"

// The reader accepts every format from the first on. MACHINE_VERSION names the basic machine to
// which an image's optional parts are added (machine/makeup.h), so it need never change. A build
// whose trees have another fan-out cannot read the usual files, and so has a number of its own.
enum { FIRST_FORMAT = 1, FORMAT_WITH_PARTS = 2, FORMAT_VERSION = 2 };
enum { MACHINE_VERSION = FANOUT_BITS == USUAL_FANOUT_BITS ? 1 : 1000 + FANOUT };

struct envelope_header {
    char magic[8];
    uint32_t format_version, machine_version;
};

#define OUR_HEADER ((struct envelope_header){"DEJAVM\r\n", FORMAT_VERSION, MACHINE_VERSION})

// The checksum is chained over pieces of this size, so that it can be made while writing.
enum { PIECE_BYTES = 1 << 20 };

// A small file must not cost much time or memory, however well it is compressed. The writer pads a
// file whose content would be too much for its size.
enum { MAX_EXPANSION = 256, FREE_CONTENT_BYTES = 64 << 20 };
#define MAX_CONTENT_BYTES (UINT64_C(64) << 30)
#define MAX_FILE_BYTES (MAX_CONTENT_BYTES + (UINT64_C(1) << 30))

static inline uint64_t most_content_bytes(uint64_t file_bytes) {
    return min64(FREE_CONTENT_BYTES + MAX_EXPANSION * file_bytes, MAX_CONTENT_BYTES);
}
