// The input is the executable in a recording's image. Changes to it in `content` mostly end at the
// image's digest, which a forger would mend.
#include "t/fuzz/exercise.h"
#include "vmm/guests/program/sites.h"

// libdw 0.188 loses a few bytes on some malformed data.
// NOLINTNEXTLINE(bugprone-reserved-identifier): LeakSanitizer's name for it
const char *__lsan_default_suppressions(void);

const char *__lsan_default_suppressions(void) {
    return "leak:libdw";
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct buffer file = {0};
    buffer_append(&file, bytes, size);
    struct executable *executable = executable_from(file, "input", &(struct error){0});
    if (!executable)
        return 0;
    sites_find(executable);
    char place[256];
    symbols_describe(executable->symbols, executable->entry + 64, place, sizeof place);
    executable_close(executable);
    return 0;
}
