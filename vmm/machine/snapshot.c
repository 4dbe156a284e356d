#include "vmm/machine/snapshot.h"

#include "vmm/base/allocate.h"
#include "vmm/machine/digests.h"

#include <stdlib.h>
#include <sys/mman.h>

// Adds to `sum` what the store has done since it had done `before`.
static void add_work(struct store_work *sum, struct store *store, const struct store_work *before) {
    for (size_t at = 0; at < sizeof *sum; at += sizeof(uint64_t))
        *(uint64_t *)((uint8_t *)sum + at) +=
            load64((const uint8_t *)store_work(store) + at) - load64((const uint8_t *)before + at);
}

store_id machine_commit(struct machine *machine) {
    const struct store_work *work = store_work(machine->host->store), before = *work;
    const uint64_t began_ns = stopwatch_ns();
    const store_id root = machine->engine->operations->commit(machine->engine);
    machine->cost.collect_ns += stopwatch_ns() - began_ns - (work->pages_ns - before.pages_ns) -
                                (work->tree_ns - before.tree_ns);
    machine->changed_pages += work->changed_pages - before.changed_pages;
    add_work(&machine->cost.work, machine->host->store, &before);
    return root;
}

// The result has the engine's own tree.
static struct snapshot *take(struct machine *machine) {
    struct snapshot *snapshot = allocate(sizeof *snapshot);
    snapshot->host = machine->host;
    snapshot->image = image_retain(machine->image);
    snapshot->progress = machine->progress;
    snapshot->counts_instructions = machine->state.clock.counts_instructions;
    for (size_t i = 0; i < HISTORIES; i++)
        snapshot->histories[i] = history_retain(machine->histories[i]);
    snapshot->root = tree_retain(machine->host->store, machine_commit(machine));
    const uint64_t began_ns = stopwatch_ns();
    machine_synchronise(machine);
    buffer_reserve(&snapshot->fields, machine->field_bytes);
    fields_save(machine->image->guest->fields, machine->image->parts, &machine->state,
                &snapshot->fields);
    machine->field_bytes = snapshot->fields.size;
    machine->cost.state_ns += stopwatch_ns() - began_ns;
    return snapshot;
}

struct snapshot *snapshot_take(struct machine *machine) {
    struct store *store = machine->host->store;
    struct snapshot *snapshot = take(machine);
    const struct store_work before = *store_work(store);
    tree_replace(store, &snapshot->root, tree_share(store, snapshot->root));
    add_work(&machine->cost.work, store, &before);
    return snapshot;
}

void snapshot_keep_as_recent(struct machine *machine, struct snapshot *snapshot) {
    if (machine->recent)
        snapshot_destroy(machine->recent);
    machine->recent = snapshot;
}

void snapshot_destroy(struct snapshot *snapshot) {
    tree_release(snapshot->host->store, snapshot->root);
    for (size_t i = 0; i < HISTORIES; i++)
        history_release(snapshot->histories[i]);
    image_release(snapshot->image);
    buffer_free(&snapshot->fields);
    free(snapshot);
}

// Both hashes are needed. Only the quick one covers the kernel, but a forged file can state any
// value for that part of it.
static bool has_same_files(struct image *a, struct image *b) {
    return a == b || (hash_equal(a->digest, b->digest) &&
                      memcmp(image_files_digest(a).bytes, image_files_digest(b).bytes,
                             sizeof(struct digest)) == 0);
}

bool snapshot_restore(const struct snapshot *snapshot, struct machine *machine,
                      struct error *error) {
    if (!has_same_files(snapshot->image, machine->image))
        return fail(error, "the snapshot is of another program, or of other files, than this "
                           "machine; use snapshot:branch() to get a machine for it");
    if (snapshot->counts_instructions && !machine->engine->operations->counts_instructions)
        return fail(error, "the snapshot's clock counts instructions, which the kvm engine cannot; "
                           "only a machine that was made on clock `exits` can move to kvm");
    image_retain(snapshot->image);
    image_release(machine->image);
    machine->image = snapshot->image;
    machine->engine->is_v3 = machine_has(machine, PART_V3);
    for (size_t i = 0; i < HISTORIES; i++) {
        history_release(machine->histories[i]);
        machine->histories[i] = history_retain(snapshot->histories[i]);
    }
    machine->engine->operations->checkout(machine->engine, snapshot->root);
    machine->image->guest->restore(machine, snapshot->fields.bytes);
    machine->progress = snapshot->progress;
    machine->abandoned = false;
    machine->cost = (struct snapshot_cost){0};
    machine->changed_pages = 0;
    return true;
}

struct machine *snapshot_branch(const struct snapshot *snapshot,
                                const struct machine_options *options, struct error *error) {
    struct machine *machine = machine_create_empty(snapshot->host, snapshot->image,
                                                   snapshot->counts_instructions, options, error);
    if (machine)
        snapshot_restore(snapshot, machine, error);
    return machine;
}

// A state must be saved in the one form that fields_save() gives. Otherwise the snapshot's hash
// would differ from that of a machine restored from it.
static bool is_saved_as_usual(const struct snapshot *snapshot, const struct state *state) {
    struct buffer saved = {0};
    fields_save(snapshot->image->guest->fields, snapshot->image->parts, state, &saved);
    bool is_equal = saved.size == snapshot->fields.size &&
                    memcmp(saved.bytes, snapshot->fields.bytes, saved.size) == 0;
    buffer_free(&saved);
    return is_equal;
}

static bool check_restored(const struct snapshot *snapshot, const struct state *state,
                           struct error *error) {
    const struct guest_kind *guest = snapshot->image->guest;
    uint64_t instructions = snapshot->progress.instructions;
    if (!is_saved_as_usual(snapshot, state))
        return fail(error, "its fields are not in their shortest form");
    if (!fields_check(guest->fields, state, snapshot->image, error))
        return false;
    if (snapshot->counts_instructions != state->clock.counts_instructions)
        return fail(error, "clock.counts_instructions is not the clock that it was saved with");
    if (snapshot->counts_instructions ? instructions > state->clock.now_ns
                                      : instructions >= COUNT_LIMIT && instructions != UNCOUNTED)
        return fail(error, "its count of instructions does not fit clock.now_ns");
    return guest->covers(state, snapshot->host->store, snapshot->root) ||
           fail(error, "it has pages where the guest has no memory");
}

bool snapshot_check(const struct snapshot *snapshot, struct error *error) {
    const struct field *fields = snapshot->image->guest->fields;
    if (!fields_fit(fields, snapshot->image->parts, snapshot->fields.bytes, snapshot->fields.size))
        return fail(error, "its fields are not those of its kind of guest");
    // The state is large and little of it is touched, so it is mapped instead of allocated.
    const size_t size = page_ceiling(sizeof(struct state) + snapshot->image->guest->state_bytes);
    struct state *state = reserve(size);
    madvise(state, size, MADV_NOHUGEPAGE);
    fields_restore(fields, snapshot->image->parts, state, snapshot->fields.bytes);
    bool is_sound = check_restored(snapshot, state, error);
    munmap(state, size);
    return is_sound;
}

struct hash snapshot_hash(const struct snapshot *snapshot) {
    return hash_extend(tree_hash(snapshot->host->store, snapshot->root), snapshot->fields.bytes,
                       snapshot->fields.size);
}

struct machine_hashes machine_hashes(struct machine *machine) {
    struct snapshot *now = take(machine);
    struct buffer registers = {0};
    machine->image->guest->save_registers(machine, &registers);
    struct machine_hashes hashes = {snapshot_hash(now), tree_hash(now->host->store, now->root),
                                    hash_bytes(registers.bytes, registers.size)};
    buffer_free(&registers);
    snapshot_destroy(now);
    return hashes;
}
