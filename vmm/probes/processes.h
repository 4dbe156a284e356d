// Looks into the processes of a Linux guest, by reading the kernel's data structures from outside.
// Nothing here changes the machine. A structure that the kernel is in the middle of changing may be
// seen in part.
#pragma once

#include "vmm/kernel/tasks.h"

// The array of struct page is at a fixed address, as DIRECT_MAP is.
#define PAGE_ARRAY UINT64_C(0xffffea0000000000)
enum { PAGE_STRUCT_BYTES = 64 };

#define FRAME_MASK UINT64_C(0x000ffffffffff000) // The address in an entry of a page table.

// Gives a machine's kernel. Returns false if it has not booted, or does not describe its types.
bool processes_open(struct machine *machine, struct kernel *kernel);

// Visits each thread of the user's processes, in the order in which the processes were made.
typedef void task_visitor(void *context, struct kernel kernel, uint64_t task);
void processes_visit_tasks(struct kernel kernel, task_visitor *visit, void *context);

// A mapping is a range of a process's addresses that has one set of rights and one file.
struct mapping {
    uint64_t start, end;
    unsigned rights;
    bool is_shared;
    uint64_t flags;        // The address at which the kernel keeps those two.
    uint64_t file, offset; // The address of its struct file, or 0; and where it starts in that.
};

// Visits the mappings of a task's process in the order of their addresses.
typedef void mapping_visitor(void *context, struct kernel kernel, const struct mapping *mapping);
void processes_visit_mappings(struct kernel kernel, uint64_t task, mapping_visitor *visit,
                              void *context);

// Returns the address at which the kernel sees a byte of a task's memory, or 0 if Linux has not
// paged it in. A page that is not `*is_writable` may be shared with other processes. The
// last result is where its entry in the page table is.
uint64_t processes_translate(struct kernel kernel, uint64_t task, uint64_t address,
                             bool *is_writable, uint64_t *entry_address);

// Gives the general registers that a task has, or last had, in ring 3.
void processes_registers(struct kernel kernel, uint64_t task, struct cpu *cpu);

// Returns the number of the system call by which a task last entered the kernel, or else -1.
int64_t processes_system_call(struct kernel kernel, uint64_t task);

// Whether a struct file is one of the host's, whose content is among the image's answers.
bool processes_is_host_file(struct kernel kernel, uint64_t file);

// Appends a file's content as the page cache has it. Pages that are not there read as zeros.
void processes_read_cached(struct kernel kernel, uint64_t file, struct buffer *bytes);
