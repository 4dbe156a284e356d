// A process that lacks memory, or is 32-bit code, shows only a signal or an error number, and its
// parent may hide even that. Init learns the cause from the kernel's log and from the file system.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

enum { TEXT_BYTES = 200, NAME_BYTES = 65, RECORD_BYTES = 8192 };

// When Linux returns to its segment for 32-bit code, our CPU raises a general protection fault with
// this error code.
enum { SEGMENT_OF_32_BIT_CODE = 0x20 };

static int kernel_log = -1;
static bool is_node, saw_kill;

int diagnosis_open(void) {
    kernel_log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    lseek(kernel_log, 0, SEEK_END);
    return kernel_log;
}

void diagnosis_become_node(void) {
    is_node = true;
}

bool diagnosis_saw_kill(void) {
    return saw_kill;
}

__attribute__((format(printf, 2, 3))) static void warn(bool is_shortage, const char *format, ...) {
    char text[TEXT_BYTES], node[NAME_BYTES];
    int start = 0;
    if (is_node && gethostname(node, sizeof node) == 0)
        start = snprintf(text, sizeof text, "on %s, ", node);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + start, sizeof text - start, format, arguments);
    va_end(arguments);
    hypercall(INIT_WARN, (long)text, is_shortage, 0);
    if (is_node)
        tell(EVENT_NOTICE, 0, text + start, strlen(text + start));
}

static void diagnose(const char *line) {
    char name[NAME_BYTES];
    unsigned code;
    if (sscanf(line, "Out of memory: Killed process %*d (%64[^)]", name) == 1) {
        saw_kill = true;
        warn(true, "Linux ran out of memory and killed '%s'", name);
    } else if (sscanf(line, "__vm_enough_memory: pid: %*d, comm: %64[^,]", name) == 1) {
        warn(true, "Linux refused '%s' an allocation that is larger than its memory", name);
    } else if (sscanf(line, "traps: %64[^[][%*d] general protection fault ip:%*x sp:%*x error:%x",
                      name, &code) == 2 &&
               code == SEGMENT_OF_32_BIT_CODE) {
        warn(false, "'%s' gets SIGSEGV: it is a 32-bit program, and this CPU runs only 64-bit code",
             name);
    }
}

// Each record of the kernel's log consists of some numbers, a semicolon, and the message. EPIPE
// means that some records were overwritten before they were read.
void diagnosis_read_log(void) {
    static char record[RECORD_BYTES];
    for (ssize_t size; (size = read(kernel_log, record, sizeof record - 1));) {
        if (size < 0 && errno != EPIPE)
            return;
        record[size < 0 ? 0 : size] = 0;
        const char *message = strchr(record, ';');
        if (message)
            diagnose(message + 1);
    }
}

// Warns if a file system in memory is full. The kernel does not log that, so init checks whenever a
// command ends a line of standard error, or itself ends, which is usually before its files are
// removed.
void diagnosis_check_space(void) {
    static struct {
        const char *path;
        bool was_full;
    } places[] = {{.path = "/"}, {.path = "/dev/shm"}};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        struct statfs space;
        if (places[i].was_full || statfs(places[i].path, &space) < 0 || !space.f_blocks ||
            (space.f_bavail && space.f_ffree))
            continue;
        places[i].was_full = true;
        warn(true, "the file system at %s is full, since what is written there is kept in memory",
             places[i].path);
    }
}
