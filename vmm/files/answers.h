// A guest learns about files by asking questions: what is at this path, what does this directory
// hold, what is in this piece of this file. A struct answers keeps every answer that has been
// given. A question reaches its source, which looks at the host, only the first time. So all
// branches of a run agree although the host's files may change, and a stored run needs only these
// answers.
//
// This file knows nothing about what an answer means. file_status.h has the formats, and
// machine/files.h is how a guest's devices and system calls ask.
#pragma once

#include "vmm/base/error.h"
#include "vmm/memory/index.h"
#include "vmm/memory/tree.h"

#include <sys/types.h>

// Stored files hold these numbers. file_status.h says what each kind asks.
enum question_kind { ASK_STATUS, ASK_LISTING, ASK_PIECE, ASK_RANK, QUESTION_KINDS };

struct question {
    uint64_t kind, number;
    const char *path; // It is absolute, and has no link, "." or ".." in it.
};

struct answer {
    struct question question;
    uint64_t id;      // question_id() of the question.
    uint64_t problem; // The errno that the guest gets, or 0.
    uint64_t size;
    uint8_t *bytes;  // They are followed by a NUL. A piece has none, because it lies in `pages`.
    uint64_t offset; // Where a piece starts in `pages`. It is a multiple of the page size.
};

struct answers;

struct answer_source {
    // Gives either an errno in `problem`, or bytes that stay valid until the next call.
    bool (*ask)(void *context, struct answers *answers, struct question question, uint64_t *problem,
                struct buffer *bytes, struct error *error);
    void (*release)(void *context);
    void *context;
};

struct answers {
    size_t references;
    struct store *store;
    struct answer **items; // They are in the order in which they were first asked.
    size_t count, capacity;
    struct index by_id;

    // The pieces lie one after another in this tree, each from the start of a page. So a page of a
    // file is the same page of the store as its copy in the guest's page cache.
    store_id pages;
    uint64_t pages_bytes;

    // How many of the first answers were given before anything else had entered the machine. They
    // follow from the command and the files alone, so an audit counts them as part of the image.
    uint64_t early_count;

    struct answer_source source;   // Its `ask` is NULL in a run that was read from a file.
    struct shared_answers *shared; // See sharing.h. It is NULL until another process is involved.
};

// Every id has this bit, and no higher one.
#define QUESTION_ID_BIT (UINT64_C(1) << 62)

uint64_t question_id(struct question question);

struct answers *answers_create(struct store *store);
struct answers *answers_retain(struct answers *answers);
void answers_release(struct answers *answers);

// Releases the earlier source, if there was one.
void answers_set_source(struct answers *answers, struct answer_source source);

// Returns the answer with this id if it has been given, or else NULL.
const struct answer *answers_find(const struct answers *answers, uint64_t id);

// Returns NULL if neither an earlier answer nor the source has one.
const struct answer *answers_ask(struct answers *answers, struct question question,
                                 struct error *error);

// Adds an answer from a stored file, and copies its path and its bytes. A piece must lie directly
// after the one before. Returns NULL, or what is wrong with the answer.
const char *answers_add_stored(struct answers *answers, const struct answer *answer);

// Copies bytes out of `pages`.
void answers_read(const struct answers *answers, uint64_t offset, void *bytes, size_t size);
