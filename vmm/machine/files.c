#include "vmm/machine/files.h"

#include "vmm/machine/run.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

static bool is_early(const struct machine *machine) {
    return !machine->progress.entries && !machine->first_input_at.is_set &&
           machine->state.clock.now_ns < EARLY_NS;
}

// Returns 0 and an answer, or a negative errno.
static int64_t ask(struct machine *machine, struct question question,
                   const struct answer **answer) {
    struct answers *answers = machine->image->answers;
    const size_t count = answers->count;
    struct error error;
    *answer = answers_ask(answers, question, &error);
    if (answers->early_count == count && is_early(machine))
        answers->early_count = answers->count;
    if (*answer)
        return -(int64_t)(*answer)->problem;
    if (machine->run && machine->run->reason != STOP_ERROR) {
        machine->run->error = error;
        machine->run->reason = STOP_ERROR;
    }
    if (!machine_runs_kernel(machine)) // A device has noted when it was given the request.
        machine_abandon(machine);
    machine->abandoned = true;
    return -EIO;
}

uint64_t files_node(const char *path) {
    return question_id((struct question){ASK_STATUS, 0, path});
}

static const struct answer *find_status(const struct image *image, uint64_t node) {
    const struct answer *answer = image->answers ? answers_find(image->answers, node) : NULL;
    return answer && answer->question.kind == ASK_STATUS && !answer->problem ? answer : NULL;
}

const struct file_status *files_status(const struct image *image, uint64_t node) {
    const struct answer *answer = find_status(image, node);
    return answer ? (const struct file_status *)answer->bytes : NULL;
}

const char *files_path(const struct image *image, uint64_t node) {
    const struct answer *answer = find_status(image, node);
    return answer ? answer->question.path : NULL;
}

// Returns false if the path would be too long.
static bool join(char path[PATH_MAX], const char *directory, const char *name) {
    if (strcmp(name, "..") == 0) {
        const int length = (int)(strrchr(directory, '/') - directory);
        snprintf(path, PATH_MAX, "%.*s", length ? length : 1, directory);
        return true;
    }
    if (strcmp(name, ".") == 0)
        return snprintf(path, PATH_MAX, "%s", directory) < PATH_MAX;
    return snprintf(path, PATH_MAX, "%s/%s", directory[1] ? directory : "", name) < PATH_MAX;
}

static int64_t look_up_path(struct machine *machine, const char *path) {
    const struct answer *answer;
    const int64_t problem = ask(machine, (struct question){ASK_STATUS, 0, path}, &answer);
    return problem ? problem : (int64_t)answer->id;
}

int64_t files_look_up(struct machine *machine, const char *directory, const char *name) {
    char path[PATH_MAX];
    if (!*name || strchr(name, '/'))
        return -ENOENT;
    if (strlen(name) > NAME_MAX || !join(path, directory, name))
        return -ENAMETOOLONG;
    return look_up_path(machine, path);
}

int64_t files_identify(struct machine *machine, uint64_t node, uint64_t *time_ns) {
    const struct file_status *status = files_status(machine->image, node);
    if (!status)
        return -ESTALE;
    *time_ns = status->time_ns;
    if (status->time_ns)
        return (int64_t)node;
    const struct answer *answer;
    const int64_t problem = ask(
        machine,
        (struct question){ASK_RANK, machine->state.files_seen, files_path(machine->image, node)},
        &answer);
    if (problem)
        return problem;
    const struct file_rank *rank = (const struct file_rank *)answer->bytes;
    machine->state.files_seen = rank->seen;
    *time_ns = rank->time_ns;
    const uint64_t first = files_node(rank->first_path);
    const struct file_status *other = files_status(machine->image, first);
    return (int64_t)(other && other->mode == status->mode ? first : node);
}

// The positions 0 and 1 are "." and "..". Any other is 2 more than an offset into the listing.
int64_t files_list(struct machine *machine, uint64_t node, uint64_t position,
                   struct directory_entry *entry) {
    const char *directory = files_path(machine->image, node);
    if (!directory || !S_ISDIR(files_status(machine->image, node)->mode))
        return -ENOTDIR;
    const struct answer *answer;
    const int64_t problem = ask(machine, (struct question){ASK_LISTING, 0, directory}, &answer);
    if (problem || (position >= 2 && position - 2 >= answer->size))
        return problem;
    if (position < 2) {
        *entry = (struct directory_entry){&".."[1 - position], DT_DIR, 0, position + 1};
    } else {
        const char *name = (const char *)answer->bytes + position - 1;
        if (strlen(name) > NAME_MAX)
            return -EIO;
        *entry = (struct directory_entry){name, (uint8_t)name[-1], 0, position + strlen(name) + 2};
    }
    char path[PATH_MAX];
    join(path, directory, entry->name);
    entry->node = files_node(path);
    return 1;
}

// Writes into the bytes that were read the time of the file that `status` names.
static int64_t fill_in_held_time(struct machine *machine, const struct file_status *status,
                                 uint64_t offset, uint8_t *bytes, size_t size) {
    uint64_t time_ns = 0;
    int64_t other = look_up_path(machine, status->target);
    if (other < 0 || (other = files_identify(machine, other, &time_ns)) < 0)
        return other;
    for (uint64_t i = 0; i < sizeof(uint32_t); i++)
        if (HELD_TIME_OFFSET + i - offset < size)
            bytes[HELD_TIME_OFFSET + i - offset] = time_ns / SECOND_NS >> 8 * i;
    return 0;
}

int64_t files_read(struct machine *machine, uint64_t node, uint64_t offset, void *bytes,
                   size_t size) {
    const struct file_status *status = files_status(machine->image, node);
    if (!status || !S_ISREG(status->mode))
        return -EINVAL;
    size = min64(size, status->size - min64(offset, status->size));
    for (size_t done = 0, part; done < size; done += part) {
        const uint64_t number = (offset + done) / status->piece_bytes,
                       start = (offset + done) % status->piece_bytes;
        const struct answer *piece;
        const int64_t problem =
            ask(machine, (struct question){ASK_PIECE, number, files_path(machine->image, node)},
                &piece);
        if (problem || start >= piece->size)
            return problem ? problem : -EIO;
        part = min64(size - done, piece->size - start);
        answers_read(machine->image->answers, piece->offset + start, (uint8_t *)bytes + done, part);
    }
    if (*status->target == '/' && offset < HELD_TIME_OFFSET + sizeof(uint32_t) &&
        fill_in_held_time(machine, status, offset, bytes, size) < 0)
        return -EIO;
    return (int64_t)size;
}
