#include "vmm/kernel/tasks.h"

#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>

// Linux counts the programs that a task and its ancestors have executed, and init is the first.
bool task_is_users(struct kernel kernel, uint64_t task) {
    return kernel_word(kernel, task, TASK_EXECUTIONS) > 1;
}

void task_name(struct kernel kernel, uint64_t task, char name[NAME_BYTES]) {
    memset(name, 0, NAME_BYTES);
    guest_read(kernel.machine, kernel_place(kernel, task, TASK_NAME), name, NAME_BYTES - 1, 0);
}

uint64_t task_file(struct kernel kernel, uint64_t task, int descriptor) {
    const uint64_t table = kernel_word(kernel, kernel_word(kernel, task, TASK_FILES), FILES_TABLE);
    if ((uint32_t)descriptor >= kernel_number(kernel, table, TABLE_LENGTH))
        return 0;
    return kernel_load(kernel,
                       kernel_word(kernel, table, TABLE_FILES) + descriptor * sizeof(uint64_t));
}

// A struct qstr has a hash and a length of 32 bits each, and then the address of the text.
static size_t read_entry_name(struct kernel kernel, uint64_t entry, char name[NAME_MAX + 1]) {
    const uint64_t text = kernel_place(kernel, entry, ENTRY_NAME),
                   size = min64(kernel_load(kernel, text) >> 32, NAME_MAX);
    memset(name, 0, size + 1);
    guest_read(kernel.machine, kernel_load(kernel, text + 8), name, size, 0);
    return size;
}

// A struct path holds a mount and a directory entry, and a mount begins with its root entry. The
// path is written backwards, from the end of `text`.
void kernel_path(struct kernel kernel, uint64_t address, struct buffer *path) {
    char text[PATH_MAX], name[NAME_MAX + 1];
    size_t start = sizeof text;
    uint64_t public = kernel_load(kernel, address), entry = kernel_load(kernel, address + 8);
    for (int steps = 0; entry && steps < PATH_MAX; steps++) {
        const uint64_t mount = public - kernel.layout->offsets[MOUNT_PUBLIC],
                       parent = kernel_word(kernel, entry, ENTRY_PARENT);
        if (entry == kernel_load(kernel, public)) {
            const uint64_t outer = kernel_word(kernel, mount, MOUNT_PARENT);
            entry = outer == mount ? 0 : kernel_word(kernel, mount, MOUNT_POINT);
            public = kernel_place(kernel, outer, MOUNT_PUBLIC);
            continue;
        }
        const size_t size = read_entry_name(kernel, entry, name);
        if (size >= start)
            break;
        start -= size + 1;
        text[start] = '/';
        memcpy(text + start + 1, name, size);
        entry = parent == entry ? 0 : parent;
    }
    if (start == sizeof text)
        text[--start] = '/';
    buffer_append(path, text + start, sizeof text - start);
}

enum random_file kernel_random_file(struct kernel kernel, uint64_t file) {
    enum { MINOR_BITS = 20, RANDOM = 1 << MINOR_BITS | 8, URANDOM = 1 << MINOR_BITS | 9 };
    const uint64_t inode = kernel_word(kernel, file, FILE_INODE);
    if (S_ISCHR(kernel_number(kernel, inode, INODE_MODE))) {
        const uint32_t device = kernel_number(kernel, inode, INODE_DEVICE);
        return device == RANDOM || device == URANDOM ? RANDOM_DEVICE : NO_RANDOM_FILE;
    }
    if (kernel_word(kernel, kernel_word(kernel, inode, INODE_SYSTEM), SYSTEM_MAGIC) !=
        PROC_SUPER_MAGIC)
        return NO_RANDOM_FILE;
    char name[NAME_MAX + 1];
    read_entry_name(kernel, kernel_load(kernel, kernel_place(kernel, file, FILE_PATH) + 8), name);
    return strcmp(name, "uuid") == 0 ? RANDOM_UUID_FILE : NO_RANDOM_FILE;
}
