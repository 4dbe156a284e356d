#include "vmm/files/sharing.h"

#include "vmm/base/allocate.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// In the file, each is followed by the answer's bytes.
struct header {
    uint64_t id, problem, size;
};

struct shared_answers {
    int descriptor;
    uint64_t end; // The file has been indexed up to here.
    struct place {
        struct header header;
        uint64_t offset;
    } * items;
    size_t count, capacity;
    struct index by_id;
    struct buffer bytes; // The answer that was last taken from the file.
};

void sharing_start(struct answers *answers, int descriptor) {
    answers->shared = allocate(sizeof *answers->shared);
    answers->shared->descriptor = descriptor;
}

void sharing_end(struct shared_answers *shared) {
    if (!shared)
        return;
    close(shared->descriptor);
    free(shared->items);
    index_free(&shared->by_id);
    buffer_free(&shared->bytes);
    free(shared);
}

static bool transfer(const struct shared_answers *shared, bool writes, void *bytes, size_t size,
                     uint64_t offset) {
    for (size_t done = 0; done < size;) {
        const off_t at = (off_t)(offset + done);
        uint8_t *next = (uint8_t *)bytes + done;
        const ssize_t part = writes ? pwrite(shared->descriptor, next, size - done, at)
                                    : pread(shared->descriptor, next, size - done, at);
        if (part == 0 || (part < 0 && errno != EINTR))
            return false;
        done += part > 0 ? part : 0;
    }
    return true;
}

// A process that was killed may have left half an answer at the end. That is cut off.
static bool catch_up(struct shared_answers *shared) {
    struct stat file;
    struct place place;
    if (fstat(shared->descriptor, &file))
        return false;
    while (transfer(shared, false, &place.header, sizeof place.header, shared->end)) {
        place.offset = shared->end + sizeof place.header;
        if (place.offset + place.header.size > (uint64_t)file.st_size)
            break;
        APPEND(*shared, place);
        index_insert(&shared->by_id, place.header.id, shared->count);
        shared->end = place.offset + place.header.size;
    }
    return ftruncate(shared->descriptor, (off_t)shared->end) == 0;
}

static const struct place *find(const struct shared_answers *shared, uint64_t id) {
    size_t probes = 0;
    for (uint32_t number; shared->count && (number = index_next(&shared->by_id, id, &probes));)
        if (shared->items[number - 1].header.id == id)
            return &shared->items[number - 1];
    return NULL;
}

static bool fail_to_share(struct error *error) {
    return fail_errno(error, "cannot share the guest's files between processes");
}

static bool ask_locked(struct answers *answers, struct question question, uint64_t *problem,
                       struct buffer *bytes, struct error *error) {
    struct shared_answers *shared = answers->shared;
    if (!catch_up(shared))
        return fail_to_share(error);
    const struct place *place = find(shared, question_id(question));
    if (place) {
        shared->bytes.size = 0;
        buffer_extend(&shared->bytes, place->header.size);
        *problem = place->header.problem;
        *bytes = shared->bytes;
        return transfer(shared, false, bytes->bytes, bytes->size, place->offset) ||
               fail_to_share(error);
    }
    if (!answers->source.ask(answers->source.context, answers, question, problem, bytes, error))
        return false;
    struct header header = {question_id(question), *problem, bytes->size};
    return (transfer(shared, true, &header, sizeof header, shared->end) &&
            transfer(shared, true, bytes->bytes, bytes->size, shared->end + sizeof header)) ||
           fail_to_share(error);
}

bool sharing_ask(struct answers *answers, struct question question, uint64_t *problem,
                 struct buffer *bytes, struct error *error) {
    const int descriptor = answers->shared->descriptor;
    while (lockf(descriptor, F_LOCK, 0))
        if (errno != EINTR)
            return fail_to_share(error);
    const bool is_answered = ask_locked(answers, question, problem, bytes, error);
    return (lockf(descriptor, F_ULOCK, 0) == 0 || fail_to_share(error)) && is_answered;
}
