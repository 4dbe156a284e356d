#include "vmm/storage/bundle_file.h"

#include "vmm/base/allocate.h"
#include "vmm/memory/index.h"
#include "vmm/storage/parts.h"
#include "vmm/storage/snapshot_file.h"
#include "vmm/storage/tree_file.h"

#include <stdlib.h>

enum { MAX_SNAPSHOTS = 1 << 24, MAX_HISTORIES = 1 << 25, MAX_CHUNKS = 1 << 28 };

// The kind of a history that belongs to no snapshot. The others have their HISTORY_ numbers.
enum { HISTORY_OF_DESCRIPTION = HISTORIES };

// The chunks of all histories, each once and after the chunk that it continues. They are numbered
// from 1, and 0 stands for the empty history.
struct chunks {
    struct chunk {
        struct history *history;
        uint64_t kind;
    } * items;
    size_t count, capacity;
    struct index numbers; // used only in writing, with a hash of the address as the tag
};

static uint32_t tag_of(const struct history *history) {
    return (uintptr_t)history * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static uint32_t number_of(const struct chunks *chunks, const struct history *history) {
    size_t probes = 0;
    uint32_t number;
    while (chunks->count && (number = index_next(&chunks->numbers, tag_of(history), &probes)))
        if (chunks->items[number - 1].history == history)
            return number;
    return 0;
}

static void add_chunks(struct chunks *chunks, struct history *history, uint64_t kind) {
    const size_t first = chunks->count;
    for (; history && !number_of(chunks, history); history = history_earlier(history))
        APPEND(*chunks, (struct chunk){history, kind});
    for (size_t low = first, high = chunks->count; low + 1 < high; low++, high--) {
        const struct chunk newer = chunks->items[low];
        chunks->items[low] = chunks->items[high - 1];
        chunks->items[high - 1] = newer;
    }
    for (size_t i = first; i < chunks->count; i++)
        index_insert(&chunks->numbers, tag_of(chunks->items[i].history), i + 1);
}

static void write_chunks(struct archive_writer *writer, const struct chunks *chunks) {
    archive_put_number(writer, chunks->count);
    for (const struct chunk *chunk = chunks->items; chunk < chunks->items + chunks->count;
         chunk++) {
        const struct history *earlier = history_earlier(chunk->history);
        archive_put_number(writer, chunk->kind);
        archive_put_number(writer, number_of(chunks, earlier));
        history_write(writer, chunk->history, history_count(earlier));
    }
}

static void write_content(struct archive_writer *writer, const struct bundle *bundle) {
    struct images images = {0};
    struct chunks chunks = {0};
    struct roots roots = {0};
    for (size_t i = 0; i < bundle->snapshots.count; i++) {
        images_add(&images, bundle->snapshots.items[i]->image);
        for (size_t kind = 0; kind < HISTORIES; kind++)
            add_chunks(&chunks, bundle->snapshots.items[i]->histories[kind], kind);
    }
    for (size_t i = 0; i < bundle->histories.count; i++)
        add_chunks(&chunks, bundle->histories.items[i], HISTORY_OF_DESCRIPTION);
    archive_limit(writer, bundle->snapshots.count <= MAX_SNAPSHOTS, "2^24 snapshots");
    archive_limit(writer, chunks.count <= MAX_CHUNKS, "2^28 pieces of output and journals");

    archive_put_number(writer, CONTENT_BUNDLE);
    archive_put_buffer(writer, &bundle->description);
    images_write(writer, &images, &roots);
    write_chunks(writer, &chunks);
    archive_put_number(writer, bundle->histories.count);
    for (size_t i = 0; i < bundle->histories.count; i++)
        archive_put_number(writer, number_of(&chunks, bundle->histories.items[i]));
    archive_put_number(writer, bundle->snapshots.count);
    for (size_t i = 0; i < bundle->snapshots.count; i++) {
        const struct snapshot *snapshot = bundle->snapshots.items[i];
        archive_put_number(writer, images_number_of(&images, snapshot->image));
        state_write(writer, snapshot);
        for (size_t kind = 0; kind < HISTORIES; kind++)
            archive_put_number(writer, number_of(&chunks, snapshot->histories[kind]));
        APPEND(roots, snapshot->root);
    }
    trees_write(writer, images.count ? images.items[0]->store : NULL, roots.items, roots.count);
    index_free(&chunks.numbers);
    free(chunks.items);
    free(images.items);
    free(roots.items);
}

bool bundle_save(const struct bundle *bundle, const char *path, struct error *error) {
    struct archive_writer *writer = archive_create(path, error);
    if (writer)
        write_content(writer, bundle);
    return writer && archive_commit(writer, error);
}

// Reads a chunk's number, and returns a new reference to the history that ends with it.
static struct history *read_reference(struct archive_reader *reader, const struct chunks *chunks,
                                      uint64_t kind) {
    const uint64_t number = archive_get_below(reader, chunks->count + 1, "the number of a chunk");
    if (number - 1 >= chunks->count ||
        !archive_expect(reader, chunks->items[number - 1].kind == kind,
                        "a history goes on from one of another kind"))
        return NULL;
    return history_retain(chunks->items[number - 1].history);
}

static void read_chunks(struct archive_reader *reader, struct chunks *chunks) {
    const uint64_t count = archive_get_below(reader, MAX_CHUNKS + 1, "the number of chunks");
    while (chunks->count < count && archive_is_well(reader)) {
        const uint64_t kind = archive_get_below(reader, HISTORIES + 1, "the kind of a history");
        struct history *history = read_reference(reader, chunks, kind);
        history_read(reader, &history, kind);
        APPEND(*chunks, (struct chunk){history, kind});
    }
}

static void read_snapshots(struct archive_reader *reader, struct bundle *bundle, struct host *host,
                           const struct images *images, const struct chunks *chunks) {
    const uint64_t count = archive_get_below(reader, MAX_SNAPSHOTS + 1, "the number of snapshots");
    while (bundle->snapshots.count < count) {
        const uint64_t image = archive_get_number(reader);
        if (!archive_expect(reader, image - 1 < images->count,
                            "a snapshot names an image that is not there"))
            return;
        struct snapshot *snapshot =
            state_read(reader, host, image_retain(images->items[image - 1]));
        for (size_t kind = 0; kind < HISTORIES; kind++)
            snapshot->histories[kind] = read_reference(reader, chunks, kind);
        APPEND(bundle->snapshots, snapshot);
    }
}

static void read_content(struct archive_reader *reader, struct bundle *bundle, struct host *host) {
    struct images images = {0};
    struct chunks chunks = {0};
    archive_get_sized(reader, &bundle->description);
    archive_expect(reader, bundle->description.size, "it has no description");
    images_read(reader, host, &images);
    read_chunks(reader, &chunks);
    const uint64_t count = archive_get_below(reader, MAX_HISTORIES + 1, "the number of histories");
    while (bundle->histories.count < count && archive_is_well(reader)) {
        struct history *history = read_reference(reader, &chunks, HISTORY_OF_DESCRIPTION);
        APPEND(bundle->histories, history);
    }
    read_snapshots(reader, bundle, host, &images, &chunks);

    store_id *roots = allocate((images.count + bundle->snapshots.count + 1) * sizeof *roots);
    trees_read(reader, host->store, NULL, roots, images.count + bundle->snapshots.count);
    images_take_disks(reader, &images, roots);
    for (size_t i = 0; i < bundle->snapshots.count; i++) {
        bundle->snapshots.items[i]->root = roots[images.count + i];
        state_expect_sound(reader, bundle->snapshots.items[i], "one of its snapshots");
    }
    for (size_t i = 0; i < chunks.count; i++)
        history_release(chunks.items[i].history);
    images_release(&images);
    free(chunks.items);
    free(roots);
}

bool bundle_load(struct bundle *bundle, struct host *host, const char *path, struct error *error) {
    *bundle = (struct bundle){0};
    struct archive_reader *reader = archive_open(path, error);
    if (!reader)
        return false;
    const uint64_t content = archive_get_number(reader);
    if (content == CONTENT_BUNDLE) {
        read_content(reader, bundle, host);
    } else {
        struct snapshot *snapshot = snapshot_read(reader, content, host);
        APPEND(bundle->snapshots, snapshot);
    }
    if (archive_close(reader, error))
        return true;
    bundle_free(bundle);
    if (content == CONTENT_RECORDING)
        fail(error,
             "%s is a recording, not a snapshot; `dejavm replay` opens it, and so does "
             "dejavm.recording",
             path);
    return false;
}

void bundle_free(struct bundle *bundle) {
    for (size_t i = 0; i < bundle->snapshots.count; i++)
        if (bundle->snapshots.items[i])
            snapshot_destroy(bundle->snapshots.items[i]);
    for (size_t i = 0; i < bundle->histories.count; i++)
        history_release(bundle->histories.items[i]);
    free(bundle->snapshots.items);
    free(bundle->histories.items);
    buffer_free(&bundle->description);
    *bundle = (struct bundle){0};
}

bool bundle_is_in(const char *path) {
    struct error error;
    struct archive_reader *reader = archive_open(path, &error);
    if (!reader)
        return false;
    const uint64_t content = archive_get_number(reader);
    const bool is_read = archive_is_well(reader);
    archive_close(reader, &error);
    return is_read &&
           (content == CONTENT_PROGRAM || content == CONTENT_LINUX || content == CONTENT_BUNDLE);
}
