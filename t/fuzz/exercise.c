#include "t/fuzz/exercise.h"

#include "vmm/guests/linux/guest.h"
#include "vmm/guests/program/guest.h"
#include "vmm/machine/run.h"
#include "vmm/storage/bundle_file.h"
#include "vmm/storage/envelope.h"
#include "vmm/storage/recording_file.h"
#include "vmm/storage/tree_file.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { INSTRUCTIONS = 3000, EXITS = 100, MOST_STATES = 4, MOST_MEMORY_BYTES = 256 << 20 };

static void require(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "found: %s\n", what);
    abort();
}

struct host *fuzz_host(void) {
    static struct host host;
    if (!host.store)
        host_start(&host);
    return &host;
}

// Code cannot tell a counter that is about to pass its limit, and no real run gets there.
static void require_sound(struct machine *machine) {
    struct snapshot *end = snapshot_take(machine);
    struct error error;
    require(snapshot_check(end, &error) || strstr(error.message, "fffffffffffffff"), error.message);
    snapshot_destroy(end);
}

// One instruction or system call may rightly go through all of a guest's memory.
static bool is_quick(const struct machine *machine) {
    if (machine_is_linux(machine))
        return true;
    const struct regions *regions = &machine_process(machine)->regions;
    uint64_t mapped = 0;
    for (size_t i = 0; i < regions->count; i++)
        mapped += regions->items[i].end - regions->items[i].start;
    return max64(mapped, machine_process(machine)->memory_limit) <= MOST_MEMORY_BYTES;
}

static void run_briefly(struct machine *machine) {
    if (machine->progress.instructions == UNCOUNTED)
        machine->progress.instructions = 0;
    struct run run = {.deadline_ns = NO_LIMIT,
                      .exit_limit = machine->state.clock.exits + EXITS,
                      .instruction_limit = machine->progress.instructions + INSTRUCTIONS};
    char text[512];
    if (machine_run(machine, &run) == STOP_DEADLOCK)
        machine->image->guest->describe_deadlock(machine, text, sizeof text);
    run_finish(&run);
}

static struct hash run_on(const char *engine, const struct snapshot *state,
                          const struct buffer *entries) {
    struct machine_options options = {0};
    struct error error;
    snprintf(options.engine, sizeof options.engine, "%s", engine);
    struct machine *machine = snapshot_branch(state, &options, &error);
    require(machine, error.message);
    machine->engine->translates_all = true;
    require(replay_unpack(&machine->replay, entries->bytes, entries->size),
            "entries that were accepted cannot be followed");
    machine->replay.first = machine->progress.entries;
    if (is_quick(machine))
        run_briefly(machine);
    require_sound(machine);
    struct hash hash = machine_hashes(machine).state;
    machine_destroy(machine);
    return hash;
}

void exercise_state(const struct snapshot *state, const struct buffer *entries) {
    struct hash interpreted = run_on("interp", state, entries);
    require(hash_equal(run_on("soft", state, entries), interpreted) || state->image->leaks,
            "the engines end in different states");
}

// Those of the first line of intervals that goes on from this one.
static void gather_entries(const struct recording *recording, size_t interval,
                           struct buffer *entries) {
    struct history_reader reader = {.history = recording->entries};
    for (size_t i = interval + 1; i < recording->intervals.count; i++)
        if (recording->intervals.items[i].parent == interval + 1) {
            interval = i;
            struct record record = history_record(&reader, i);
            buffer_append(entries, record.bytes, record.size);
        }
    history_finish_reading(&reader);
}

// The second load finds the memo that the first has left.
static bool load_twice(struct recording *recording, const char *path) {
    struct host *host = fuzz_host();
    struct recording again;
    struct error error = {0};
    bool is_loaded = recording_load(recording, host, path, &error);
    require(is_loaded || strstr(error.message, path), "a refusal does not name the file");
    require(recording_load(&again, host, path, &error) == is_loaded,
            "the memo changes the verdict");
    for (size_t i = 0; i < again.intervals.count; i++)
        require(!again.intervals.items[i].state || again.intervals.items[i].state->root ==
                                                       recording->intervals.items[i].state->root,
                "the memo changes a tree");
    recording_free(&again);
    if (host->tree_memo)
        tree_memo_destroy(host->tree_memo);
    host->tree_memo = NULL;
    return is_loaded;
}

static void exercise_recording(const char *path) {
    struct recording recording;
    if (!load_twice(&recording, path))
        return;
    for (size_t i = 0, states = 0; i < recording.intervals.count && states < MOST_STATES; i++) {
        if (!recording.intervals.items[i].state)
            continue;
        struct buffer entries = {0};
        gather_entries(&recording, i, &entries);
        exercise_state(recording.intervals.items[i].state, &entries);
        buffer_free(&entries);
        states++;
    }
    recording_free(&recording);
}

static void exercise_snapshot(const char *path) {
    struct error error = {0};
    struct bundle bundle;
    require(bundle_load(&bundle, fuzz_host(), path, &error) || strstr(error.message, path),
            "a refusal does not name the file");
    for (size_t i = 0; i < bundle.snapshots.count; i++)
        exercise_state(bundle.snapshots.items[i], &(struct buffer){0});
    bundle_free(&bundle);
}

void exercise_file(const void *bytes, size_t size, bool adds_checksum) {
    struct hash checksum = {0};
    for (size_t at = 0; at < size; at += PIECE_BYTES)
        checksum =
            hash_extend(checksum, (const uint8_t *)bytes + at, min64(size - at, PIECE_BYTES));
    int file = memfd_create("input", 0);
    require(write(file, bytes, size) == (ssize_t)size &&
                (!adds_checksum || write(file, &checksum, sizeof checksum) == sizeof checksum),
            "cannot write the input");
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    exercise_recording(path);
    exercise_snapshot(path);
    close(file);
    require(store_stats(fuzz_host()->store).bytes == 0, "pages are left in the store");
}
