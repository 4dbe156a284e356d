#include "vmm/files/file_status.h"

#include <limits.h>
#include <sys/stat.h>

static const char *check_status(const struct answer *answer) {
    struct file_status status;
    if (answer->size < sizeof status || answer->size >= sizeof status + PATH_MAX)
        return "its status has a wrong size";
    memcpy(&status, answer->bytes, sizeof status);
    if (status.mode > UINT16_MAX ||
        !(S_ISREG(status.mode) || S_ISDIR(status.mode) || S_ISLNK(status.mode)))
        return "it is no file, directory or link";
    if (status.size > MAX_FILE_SIZE)
        return "it is larger than 1 PiB";
    return status.piece_bytes ? NULL : "its pieces are empty";
}

const char *answer_check(const struct answer *answer) {
    if (answer->question.kind >= QUESTION_KINDS || *answer->question.path != '/' ||
        strlen(answer->question.path) >= PATH_MAX)
        return "its question is malformed";
    if (answer->problem)
        return answer->problem < 256 && !answer->size ? NULL : "its error is malformed";
    switch (answer->question.kind) {
    case ASK_STATUS:
        return answer->question.number ? "its question is malformed" : check_status(answer);
    case ASK_LISTING:
        return answer->size && answer->bytes[answer->size - 1] ? "its listing has no end" : NULL;
    case ASK_PIECE:
        return answer->size > MAX_PIECE_BYTES ? "a piece is larger than 4 GiB" : NULL;
    default:
        return answer->size < sizeof(struct file_rank) ? "its rank is cut short" : NULL;
    }
}
