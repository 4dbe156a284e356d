// The input is a list of changes to the fields of a real snapshot, which may be far larger than an
// input could be. FUZZ_SNAPSHOTS names the directory of those, and the first byte picks one.
#include "t/fuzz/exercise.h"
#include "vmm/base/allocate.h"
#include "vmm/storage/bundle_file.h"

#include <glob.h>
#include <stdlib.h>

struct change {
    uint16_t field;
    uint8_t word, operation; // the first is for fields of more than 8 bytes
    uint8_t operand[8];
};

struct base {
    struct snapshot *snapshot;
    struct {
        struct span {
            size_t offset, size;
        } * items;
        size_t count, capacity;
    } values;
};

static struct {
    struct base *items;
    size_t count, capacity;
} bases;

// A large value of zeros is not among the saved bytes.
static void list_value(void *context, const char *name, const uint8_t *value, size_t size) {
    (void)name;
    struct base *base = context;
    size_t offset = (uintptr_t)value - (uintptr_t)base->snapshot->fields.bytes;
    if (offset < base->snapshot->fields.size)
        APPEND(base->values, (struct span){offset, size});
}

static void load_bases(void) {
    char pattern[1024];
    glob_t found = {0};
    struct error error = {"FUZZ_SNAPSHOTS names no directory of NAME.snapshot files"};
    const char *directory = getenv("FUZZ_SNAPSHOTS");
    snprintf(pattern, sizeof pattern, "%s/*.snapshot", directory ? directory : ".");
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct bundle bundle;
        if (!bundle_load(&bundle, fuzz_host(), found.gl_pathv[i], &error))
            break;
        struct base base = {.snapshot = bundle.snapshots.items[0]};
        bundle.snapshots.items[0] = NULL;
        bundle_free(&bundle);
        fields_visit(base.snapshot->image->guest->fields, base.snapshot->image->parts,
                     base.snapshot->fields.bytes, list_value, &base);
        APPEND(bases, base);
    }
    if (!bases.count || bases.count < found.gl_pathc) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
    globfree(&found);
}

static uint64_t changed(uint64_t value, const struct change *change) {
    const uint64_t results[] = {load64(change->operand), change->operand[0],
                                value ^ UINT64_C(1) << change->operand[0] % 64,
                                value + (int8_t)change->operand[0] * UINT64_C(1)};
    return results[change->operation % COUNT_OF(results)];
}

static void apply(const struct base *base, const struct change *change, uint8_t *fields) {
    struct span span = base->values.items[change->field % base->values.count];
    size_t skipped = change->word % ((span.size + 7) / 8) * 8, size = min64(span.size - skipped, 8);
    uint64_t value = 0;
    memcpy(&value, fields + span.offset + skipped, size);
    value = changed(value, change);
    memcpy(fields + span.offset + skipped, &value, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (!bases.count)
        load_bases();
    const struct base *base = &bases.items[size ? bytes[0] % bases.count : 0];
    struct snapshot forged = *base->snapshot;
    forged.fields.bytes = duplicate(forged.fields.bytes, forged.fields.size);
    struct change change;
    for (size_t at = 1; at + sizeof change <= size; at += sizeof change)
        apply(base, memcpy(&change, bytes + at, sizeof change), forged.fields.bytes);
    if (snapshot_check(&forged, &(struct error){0}))
        exercise_state(&forged, &(struct buffer){0});
    free(forged.fields.bytes);
    return 0;
}
