// The input is a whole file. It is tried as it is, and with a good checksum after damaged zstd.
#include "t/fuzz/exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    exercise_file(bytes, size, false);
    exercise_file(bytes, size - min64(size, sizeof(struct hash)), true);
    return 0;
}
