// Lets several processes give the same answers (answers.h), as the explorer's workers and the
// checker's replicas must. They append each new answer to one temporary file, and look there before
// they ask the source. A process takes from that file only the answers that it asks for.
#pragma once

#include "vmm/files/answers.h"

// Starts to share through an open file, and takes the descriptor over.
void sharing_start(struct answers *answers, int descriptor);
void sharing_end(struct shared_answers *shared);

// Does what the source's `ask` does.
bool sharing_ask(struct answers *answers, struct question question, uint64_t *problem,
                 struct buffer *bytes, struct error *error);
