#include "vmm/files/answers.h"

#include "vmm/base/allocate.h"
#include "vmm/files/file_status.h"
#include "vmm/files/sharing.h"

#include <stdlib.h>

uint64_t question_id(struct question question) {
    const struct hash start = {question.kind, question.number};
    return hash_extend(start, question.path, strlen(question.path)).low >> 2 | QUESTION_ID_BIT;
}

struct answers *answers_create(struct store *store) {
    struct answers *answers = allocate(sizeof *answers);
    *answers = (struct answers){.references = 1, .store = store};
    return answers;
}

struct answers *answers_retain(struct answers *answers) {
    answers->references++;
    return answers;
}

void answers_set_source(struct answers *answers, struct answer_source source) {
    if (answers->source.release)
        answers->source.release(answers->source.context);
    answers->source = source;
}

void answers_release(struct answers *answers) {
    if (!answers || --answers->references)
        return;
    answers_set_source(answers, (struct answer_source){0});
    sharing_end(answers->shared);
    for (size_t i = 0; i < answers->count; i++) {
        free((char *)answers->items[i]->question.path);
        free(answers->items[i]->bytes);
        free(answers->items[i]);
    }
    free(answers->items);
    index_free(&answers->by_id);
    tree_release(answers->store, answers->pages);
    free(answers);
}

const struct answer *answers_find(const struct answers *answers, uint64_t id) {
    size_t probes = 0;
    for (uint32_t number; answers->count && (number = index_next(&answers->by_id, id, &probes));)
        if (answers->items[number - 1]->id == id)
            return answers->items[number - 1];
    return NULL;
}

const char *answers_add_stored(struct answers *answers, const struct answer *given) {
    const char *problem = answer_check(given);
    if (problem || answers_find(answers, question_id(given->question)))
        return problem ? problem : "it is there twice";
    struct answer *answer = duplicate(given, sizeof *given);
    answer->question.path = duplicate_text(given->question.path);
    answer->id = question_id(given->question);
    answer->bytes = NULL;
    if (answer->question.kind == ASK_PIECE) {
        answer->offset = answers->pages_bytes;
        answers->pages_bytes += page_ceiling(answer->size);
    } else {
        answer->bytes = allocate(answer->size + 1);
        if (answer->size)
            memcpy(answer->bytes, given->bytes, answer->size);
    }
    APPEND(*answers, answer);
    index_insert(&answers->by_id, answer->id, answers->count);
    return NULL;
}

static void write_pages(struct answers *answers, uint64_t offset, const struct buffer *bytes) {
    uint8_t last[PAGE_BYTES] = {0};
    const size_t whole = bytes->size / PAGE_BYTES, count = page_ceiling(bytes->size) / PAGE_BYTES;
    struct page_change *changes = allocate((count + 1) * sizeof *changes);
    if (count > whole)
        memcpy(last, bytes->bytes + whole * PAGE_BYTES, bytes->size % PAGE_BYTES);
    for (size_t i = 0; i < count; i++)
        changes[i] = (struct page_change){offset / PAGE_BYTES + i,
                                          i < whole ? bytes->bytes + i * PAGE_BYTES : last, 0};
    tree_replace(answers->store, &answers->pages,
                 tree_update(answers->store, answers->pages, changes, count));
    free(changes);
}

static bool is_same(struct question a, struct question b) {
    return a.kind == b.kind && a.number == b.number && strcmp(a.path, b.path) == 0;
}

const struct answer *answers_ask(struct answers *answers, struct question question,
                                 struct error *error) {
    const struct answer *known = answers_find(answers, question_id(question));
    if (known && is_same(known->question, question))
        return known;
    if (!answers->source.ask) {
        fail(error, "the stored run does not hold %s", question.path);
        return NULL;
    }
    struct answer answer = {.question = question};
    struct buffer bytes = {0};
    if (!(answers->shared ? sharing_ask(answers, question, &answer.problem, &bytes, error)
                          : answers->source.ask(answers->source.context, answers, question,
                                                &answer.problem, &bytes, error)))
        return NULL;
    answer.bytes = bytes.bytes;
    answer.size = bytes.size;
    const char *problem = answers_add_stored(answers, &answer);
    if (problem) {
        fail(error, "cannot give %s to the guest: %s", question.path, problem);
        return NULL;
    }
    known = answers->items[answers->count - 1];
    if (question.kind == ASK_PIECE && bytes.size)
        write_pages(answers, known->offset, &bytes);
    return known;
}

void answers_read(const struct answers *answers, uint64_t offset, void *bytes, size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        const uint64_t at = offset + done;
        part = min64(size - done, page_remainder(at));
        memcpy((uint8_t *)bytes + done,
               tree_page(answers->store, answers->pages, at / PAGE_BYTES) + at % PAGE_BYTES, part);
    }
}
