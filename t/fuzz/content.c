// The input is the content of a recording or a snapshot, and gets a good envelope.
#include "t/fuzz/exercise.h"
#include "vmm/storage/envelope.h"

#include <zstd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct buffer file = {0};
    size_t room = ZSTD_compressBound(size);
    buffer_append(&file, &OUR_HEADER, sizeof OUR_HEADER);
    size_t used = ZSTD_compress(buffer_extend(&file, room), room, bytes, size, 1);
    exercise_file(file.bytes, sizeof OUR_HEADER + used, true);
    buffer_free(&file);
    return 0;
}
