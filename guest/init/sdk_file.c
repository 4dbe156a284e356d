// Follows the file sdk.jsonl, to which the Antithesis SDKs write. Init has a higher priority than
// the writers, so it reads after each write. Some writers append, some truncate, and some keep an
// offset of their own and would overwrite the others. So init punches a hole over all that it has
// read. Any byte that is not NUL is then new, wherever it lies.
#include "dejavm.h"
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#define VARIABLE "ANTITHESIS_OUTPUT_DIR="
#define FILE_NAME "sdk.jsonl"

enum { MAX_FILES = 16 };

static struct followed {
    int watch;
    off_t file_size;
    size_t size; // of the unfinished line, which is cut if it is too long
    int depth;   // of its braces
    bool is_in_string, is_escaped;
    char *line, path[PATH_MAX];
} files[MAX_FILES];

static int changes, file_count;

int sdk_file_open(void) {
    return changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

static struct followed *find(const char *path) {
    for (int i = 0; i < file_count; i++)
        if (strcmp(files[i].path, path) == 0)
            return &files[i];
    errno = EMFILE;
    if (file_count == MAX_FILES || !(files[file_count].line = malloc(MAX_REPORT_BYTES)))
        return NULL;
    return &files[file_count++];
}

// Any user may write to the file. Its directory is watched, since it may be made anew.
static void follow(const char *directory) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" FILE_NAME, directory);
    struct followed *file = find(path);
    if (file) {
        memcpy(file->path, path, strlen(path) + 1);
        make_parents(path);
        mode_t mask = umask(0);
        if (mknod(path, S_IFREG | 0666, 0) < 0 && errno != EEXIST)
            complain("cannot make", path, errno);
        umask(mask);
        file->watch = inotify_add_watch(changes, directory, IN_MODIFY | IN_MOVED_TO);
    }
    if (!file || file->watch < 0)
        complain("cannot follow", path, errno);
}

void sdk_file_watch(char *const *environment) {
    for (; *environment && changes >= 0; environment++)
        if (strncmp(*environment, VARIABLE "/", strlen(VARIABLE "/")) == 0)
            follow(*environment + strlen(VARIABLE));
}

static void end_line(struct followed *file) {
    if (file->size)
        dejavm_send(DEJAVM_REPORT_JSON, file->line, file->size);
    file->size = file->depth = 0;
    file->is_in_string = file->is_escaped = false;
}

// A message ends with its last brace, since no line feed may ever follow.
static void take_byte(struct followed *file, char byte) {
    if (file->size < MAX_REPORT_BYTES)
        file->line[file->size++] = byte;
    if (file->is_escaped)
        file->is_escaped = false;
    else if (byte == '"')
        file->is_in_string = !file->is_in_string;
    else if (file->is_in_string)
        file->is_escaped = byte == '\\';
    else if (byte == '{')
        file->depth++;
    else if (byte == '}' && --file->depth == 0)
        end_line(file);
}

// Takes in bytes from the file, and returns whether any of them were new.
static bool take(struct followed *file, const char *bytes, size_t size) {
    bool has_news = false;
    for (const char *next = bytes; next < bytes + size; next++) {
        has_news |= *next != 0;
        if (*next == '\n')
            end_line(file);
        else if (*next)
            take_byte(file, *next);
    }
    return has_news;
}

static void drain(struct followed *file, int descriptor) {
    static char bytes[INIT_TRANSFER_BYTES];
    bool has_news = false;
    off_t end = 0;
    for (off_t start; (start = lseek(descriptor, end, SEEK_DATA)) >= 0;) {
        ssize_t size = read(descriptor, bytes, sizeof bytes);
        if (size <= 0)
            break;
        has_news |= take(file, bytes, size);
        end = start + size;
    }
    if (has_news && fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, end) < 0)
        ftruncate(descriptor, 0);
}

static void read_news(struct followed *file) {
    struct stat status;
    int descriptor = open(file->path, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
        if (status.st_size < file->file_size) // The file was truncated, so the line is over.
            end_line(file);
        file->file_size = status.st_size;
        drain(file, descriptor);
    }
    close(descriptor);
}

void sdk_file_serve(void) {
    _Alignas(struct inotify_event) char bytes[4096];
    ssize_t size = read(changes, bytes, sizeof bytes);
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *change = (const struct inotify_event *)(bytes + at);
        bool is_ours = change->len && strcmp(change->name, FILE_NAME) == 0;
        for (int i = 0; i < file_count; i++)
            if ((is_ours && files[i].watch == change->wd) || change->mask & IN_Q_OVERFLOW)
                read_news(&files[i]);
        at += (ssize_t)(sizeof *change + change->len);
    }
}

void sdk_file_finish(void) {
    for (int i = 0; i < file_count; i++) {
        read_news(&files[i]);
        end_line(&files[i]);
    }
}
