#include "vmm/storage/recording_file.h"

#include "vmm/base/allocate.h"
#include "vmm/storage/parts.h"
#include "vmm/storage/tree_file.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_INTERVALS = 1 << 24, MAX_NODE_NAME_BYTES = 63 };
enum subject { SUBJECT_PROGRAM, SUBJECT_SCRIPT, SUBJECT_WORLD, SUBJECT_DESCRIBED_WORLD, SUBJECTS };

static void write_interval(struct archive_writer *writer, const struct interval *interval,
                           struct record entries, const struct images *images) {
    archive_put_number(writer, interval->parent);
    archive_put_number(writer, interval->flags);
    archive_put(writer, &interval->end, sizeof interval->end);
    if (interval->flags & INTERVAL_HAS_LIFE) {
        archive_put_buffer(writer, &interval->life.node);
        archive_put_number(writer, interval->life.number);
        archive_put_number(writer, interval->life.offset_ns);
    }
    archive_put_sized(writer, entries.bytes, entries.size);
    archive_put_buffer(writer, &interval->printed);
    archive_put_number(writer,
                       interval->state ? images_number_of(images, interval->state->image) : 0);
    if (!interval->state)
        return;
    state_write(writer, interval->state);
    for (size_t i = HISTORY_STDOUT;
         interval->flags & INTERVAL_IS_BEFORE_INPUT && i <= HISTORY_STDERR; i++)
        history_write(writer, interval->state->histories[i], 0);
}

static void write_content(struct archive_writer *writer, const struct recording *recording,
                          const struct images *images) {
    const uint64_t of_world =
        recording->world_description.size ? SUBJECT_DESCRIBED_WORLD : SUBJECT_WORLD;
    const uint64_t subject = recording->has_world ? of_world : recording->is_script;
    const uint64_t numbers[] = {CONTENT_RECORDING, recording->status, recording->seed, subject};
    archive_put(writer, numbers, sizeof numbers);
    if (recording->has_world)
        archive_put(writer, &recording->world, sizeof recording->world);
    if (subject == SUBJECT_DESCRIBED_WORLD)
        archive_put_buffer(writer, &recording->world_description);
    archive_put_buffer(writer, &recording->engine);
    archive_put_buffer(writer, &recording->reason);
    archive_put_buffer(writer, &recording->command);
    archive_put_buffer(writer, &recording->printed);
    struct roots roots = {0};
    images_write(writer, images, &roots);
    archive_put_number(writer, recording->intervals.count);
    struct history_reader entries = {.history = recording->entries};
    for (size_t i = 0; i < recording->intervals.count; i++)
        write_interval(writer, &recording->intervals.items[i], history_record(&entries, i), images);
    history_finish_reading(&entries);
    for (size_t i = 0; i < recording->intervals.count; i++)
        if (recording->intervals.items[i].state)
            APPEND(roots, recording->intervals.items[i].state->root);
    trees_write(writer, images->count ? images->items[0]->store : NULL, roots.items, roots.count);
    free(roots.items);
}

bool recording_save(const struct recording *recording, const char *path, struct error *error) {
    struct images images = {0};
    for (size_t i = 0; i < recording->intervals.count; i++) {
        const struct snapshot *state = recording->intervals.items[i].state;
        if (state)
            images_add(&images, state->image);
    }
    struct archive_writer *writer = archive_create(path, error);
    if (writer) {
        archive_limit(writer, recording->intervals.count <= MAX_INTERVALS, "2^24 intervals");
        write_content(writer, recording, &images);
    }
    free(images.items);
    return writer && archive_commit(writer, error);
}

static void read_interval(struct archive_reader *reader, struct interval *interval,
                          struct buffer *entries, struct host *host, const struct images *images) {
    interval->parent = archive_get_number(reader);
    interval->flags = archive_get_below(reader, INTERVAL_FLAGS + 1, "an interval's set of flags");
    archive_get(reader, &interval->end, sizeof interval->end);
    if (interval->flags & INTERVAL_HAS_LIFE) {
        archive_get_sized(reader, &interval->life.node);
        interval->life.number = archive_get_below(reader, MAX_INTERVALS + 1, "a node's life");
        interval->life.offset_ns = (int64_t)archive_get_number(reader);
    }
    archive_get_sized(reader, entries);
    archive_get_sized(reader, &interval->printed);
    uint64_t image = archive_get_number(reader);
    archive_expect(reader, image <= images->count, "an interval names an image that is not there");
    if (!image || image > images->count)
        return;
    interval->state = state_read(reader, host, image_retain(images->items[image - 1]));
    for (size_t i = HISTORY_STDOUT;
         interval->flags & INTERVAL_IS_BEFORE_INPUT && i <= HISTORY_STDERR; i++)
        history_read(reader, &interval->state->histories[i], i);
}

static bool is_position(const struct interval_end *end) {
    return end->time_ns <= NEVER_NS && end->exits <= INT64_MAX && end->entry_count <= INT64_MAX &&
           (end->instructions <= INT64_MAX || end->instructions == UNCOUNTED);
}

static bool has_own_entries(const struct interval *interval, const struct buffer *entries,
                            const struct interval_end *start) {
    struct replay replay = {0};
    bool fits = replay_unpack(&replay, entries->bytes, entries->size) &&
                start->entry_count + replay.count == interval->end.entry_count;
    replay_free(&replay);
    return fits;
}

static bool is_life(const struct interval *interval) {
    const struct life *life = &interval->life;
    for (size_t i = 0; i < life->node.size; i++)
        if (!isalnum(life->node.bytes[i]) && life->node.bytes[i] != '-')
            return false;
    const uint64_t start_ns = interval->end.time_ns + (uint64_t)life->offset_ns;
    return !interval->parent && life->node.size > 0 && life->node.size <= MAX_NODE_NAME_BYTES &&
           life->number > 0 && start_ns <= NEVER_NS;
}

// Checks that the interval just read is an origin, or a valid continuation of an earlier one.
// Returns NULL, or what is wrong.
static const char *check_newest_interval(const struct recording *recording,
                                         const struct buffer *entries) {
    const struct interval *interval = &recording->intervals.items[recording->intervals.count - 1];
    if (interval->parent >= recording->intervals.count)
        return "goes on from no earlier interval";
    if (!is_position(&interval->end))
        return "ends where no run can";
    if (interval->flags & INTERVAL_HAS_LIFE && !(recording->is_script && is_life(interval)))
        return "is no life that a node can have";
    if (interval->state && interval->state->progress.entries != interval->end.entry_count)
        return "has a state with another number of entries";
    if (!interval->state && (!interval->parent || interval->flags & INTERVAL_IS_BEFORE_INPUT))
        return "lacks its state";
    if (!interval->parent)
        return entries->size ? "is an origin, and has entries" : NULL;
    const struct interval_end *start = &recording->intervals.items[interval->parent - 1].end;
    if (!recording->is_script && !(interval->flags & INTERVAL_ECHOES))
        return "hides a program's output";
    if (start->time_ns > interval->end.time_ns)
        return "ends before it starts";
    return has_own_entries(interval, entries, start)
               ? NULL
               : "has malformed entries, or not as many as it says";
}

static void read_intervals(struct archive_reader *reader, struct recording *recording,
                           struct host *host, const struct images *images) {
    uint64_t count = archive_get_below(reader, MAX_INTERVALS + 1, "the number of intervals");
    archive_expect(reader, count > 0 || recording->is_script, "it has no intervals");
    while (recording->intervals.count < count && archive_is_well(reader)) {
        struct interval interval = {0};
        struct buffer entries = {0};
        read_interval(reader, &interval, &entries, host, images);
        APPEND(recording->intervals, interval);
        history_add(&recording->entries, entries.bytes, entries.size);
        const char *problem = check_newest_interval(recording, &entries);
        buffer_free(&entries);
        archive_expect(reader, !problem, "interval %zu %s", recording->intervals.count, problem);
    }
}

// Output that is stored with a state is shown to the user without being produced by a run. So it
// must be checked against the running hashes in that state.
static bool keeps_own_output(const struct snapshot *snapshot) {
    struct state *state = allocate(sizeof *state);
    fields_restore(state_fields, snapshot->image->parts, state, snapshot->fields.bytes);
    bool is_own = true;
    for (size_t stream = HISTORY_STDOUT; stream <= HISTORY_STDERR; stream++) {
        struct history_reader records = {.history = snapshot->histories[stream]};
        struct hash hash = {0};
        for (size_t i = 0; i < history_count(records.history); i++) {
            struct record record = history_record(&records, i);
            hash = hash_extend(hash, record.bytes, record.size);
        }
        is_own &= hash_equal(hash, state->streams[stream].hash);
        history_finish_reading(&records);
    }
    free(state);
    return is_own;
}

static void expect_sound(struct archive_reader *reader, const struct recording *recording) {
    for (size_t i = 0; i < recording->intervals.count; i++) {
        const struct interval *interval = &recording->intervals.items[i];
        if (!interval->state)
            continue;
        char name[64];
        snprintf(name, sizeof name, "the state of interval %zu", i + 1);
        state_expect_sound(reader, interval->state, name);
        if (interval->flags & INTERVAL_IS_BEFORE_INPUT && archive_is_well(reader))
            archive_expect(reader, keeps_own_output(interval->state),
                           "the output kept with %s is not what it has written", name);
    }
}

static void read_trees(struct archive_reader *reader, struct recording *recording,
                       struct host *host, const struct images *images) {
    size_t count = images->count;
    for (size_t i = 0; i < recording->intervals.count; i++)
        count += recording->intervals.items[i].state != NULL;
    store_id *roots = allocate((count + 1) * sizeof *roots);
    if (!host->tree_memo)
        host->tree_memo = tree_memo_create(host->store);
    host->destroy_tree_memo = tree_memo_destroy;
    trees_read(reader, host->store, host->tree_memo, roots, count);
    images_take_disks(reader, images, roots);
    for (size_t i = 0, next = images->count; next < count; i++)
        if (recording->intervals.items[i].state)
            recording->intervals.items[i].state->root = roots[next++];
    free(roots);
}

static void read_content(struct archive_reader *reader, struct recording *recording,
                         struct host *host) {
    recording->status = archive_get_below(reader, UINT8_MAX + 1, "the exit status");
    recording->seed = archive_get_number(reader);
    uint64_t subject = archive_get_below(reader, SUBJECTS, "the kind of subject");
    recording->is_script = subject != SUBJECT_PROGRAM;
    recording->has_world = subject >= SUBJECT_WORLD;
    if (recording->has_world)
        archive_get(reader, &recording->world, sizeof recording->world);
    archive_expect(reader, recording->world.time_ns <= NEVER_NS, "its world ends where none can");
    if (subject == SUBJECT_DESCRIBED_WORLD)
        archive_get_sized(reader, &recording->world_description);
    archive_get_sized(reader, &recording->engine);
    archive_get_sized(reader, &recording->reason);
    archive_get_sized(reader, &recording->command);
    archive_get_sized(reader, &recording->printed);
    struct images images = {0};
    images_read(reader, host, &images);
    read_intervals(reader, recording, host, &images);
    read_trees(reader, recording, host, &images);
    expect_sound(reader, recording);
    images_release(&images);
}

bool recording_load(struct recording *recording, struct host *host, const char *path,
                    struct error *error) {
    *recording = (struct recording){0};
    struct archive_reader *reader = archive_open(path, error);
    if (!reader)
        return false;
    uint64_t content = archive_get_number(reader);
    if (archive_expect(reader, content == CONTENT_RECORDING,
                       "its content is not that of a recording"))
        read_content(reader, recording, host);
    if (archive_close(reader, error))
        return true;
    recording_free(recording);
    if (content == CONTENT_PROGRAM || content == CONTENT_LINUX || content == CONTENT_BUNDLE)
        fail(error, "%s is a snapshot, not a recording; a script opens it with dejavm.load", path);
    return false;
}

void recording_free(struct recording *recording) {
    for (size_t i = 0; i < recording->intervals.count; i++) {
        struct interval *interval = &recording->intervals.items[i];
        buffer_free(&interval->life.node);
        buffer_free(&interval->printed);
        if (interval->state)
            snapshot_destroy(interval->state);
    }
    free(recording->intervals.items);
    history_release(recording->entries);
    struct buffer *buffers[] = {&recording->engine, &recording->reason, &recording->command,
                                &recording->printed, &recording->world_description};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    *recording = (struct recording){0};
}
