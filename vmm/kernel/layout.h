// The VMM reads a few of Linux's data structures, to learn which process runs and what it has open.
// Where their members lie differs between kernels. A kernel describes its own types in a format
// called BTF, and the layout is what the VMM has looked up there.
#pragma once

#include "vmm/base/fields.h"

struct machine;

// Each line gives a member's name here, its struct, and its name there.
#define KERNEL_MEMBERS(MEMBER) \
    MEMBER(TASK_STACK, task_struct, stack) \
    MEMBER(TASK_THREAD, task_struct, pid) \
    MEMBER(TASK_PROCESS, task_struct, tgid) \
    MEMBER(TASK_NAME, task_struct, comm) \
    MEMBER(TASK_EXECUTIONS, task_struct, self_exec_id) \
    MEMBER(TASK_PERSONALITY, task_struct, personality) \
    MEMBER(TASK_FILES, task_struct, files) \
    MEMBER(TASK_DIRECTORIES, task_struct, fs) \
    MEMBER(TASK_NAMESPACES, task_struct, nsproxy) \
    MEMBER(TASK_SCHEDULING, task_struct, se) \
    MEMBER(TASK_MEMORY, task_struct, mm) \
    MEMBER(TASK_LIST, task_struct, tasks) \
    MEMBER(TASK_PARENT, task_struct, real_parent) \
    MEMBER(TASK_LEADER, task_struct, group_leader) \
    MEMBER(TASK_SIGNALS, task_struct, signal) \
    MEMBER(TASK_THREAD_LIST, task_struct, thread_node) \
    MEMBER(SIGNALS_THREADS, signal_struct, thread_head) \
    MEMBER(SCHEDULING_QUEUE, sched_entity, cfs_rq) \
    MEMBER(QUEUE_OF_CPU, cfs_rq, rq) \
    MEMBER(QUEUE_LENGTH, rq, nr_running) \
    MEMBER(NAMESPACES_IDS, nsproxy, pid_ns_for_children) \
    MEMBER(IDS_TABLE, pid_namespace, idr) \
    MEMBER(TABLE_NEXT_ID, idr, idr_next) \
    MEMBER(DIRECTORIES_WORKING, fs_struct, pwd) \
    MEMBER(FILES_TABLE, files_struct, fdt) \
    MEMBER(TABLE_LENGTH, fdtable, max_fds) \
    MEMBER(TABLE_FILES, fdtable, fd) \
    MEMBER(FILE_PATH, file, f_path) \
    MEMBER(FILE_POSITION, file, f_pos) \
    MEMBER(FILE_INODE, file, f_inode) \
    MEMBER(FILE_CACHE, file, f_mapping) \
    MEMBER(INODE_MODE, inode, i_mode) \
    MEMBER(INODE_DEVICE, inode, i_rdev) \
    MEMBER(INODE_SIZE, inode, i_size) \
    MEMBER(INODE_SYSTEM, inode, i_sb) \
    MEMBER(SYSTEM_MAGIC, super_block, s_magic) \
    MEMBER(ENTRY_NAME, dentry, d_name) \
    MEMBER(ENTRY_PARENT, dentry, d_parent) \
    MEMBER(MOUNT_PUBLIC, mount, mnt) \
    MEMBER(MOUNT_PARENT, mount, mnt_parent) \
    MEMBER(MOUNT_POINT, mount, mnt_mountpoint) \
    MEMBER(CACHE_PAGES, address_space, i_pages) \
    MEMBER(ARRAY_HEAD, xarray, xa_head) \
    MEMBER(ARRAY_SLOTS, xa_node, slots) \
    MEMBER(MEMORY_AREAS, mm_struct, mm_mt) \
    MEMBER(MEMORY_TABLES, mm_struct, pgd) \
    MEMBER(MEMORY_EXECUTABLE, mm_struct, exe_file) \
    MEMBER(MEMORY_STACK, mm_struct, start_stack) \
    MEMBER(MEMORY_HEAP, mm_struct, start_brk) \
    MEMBER(TREE_ROOT, maple_tree, ma_root) \
    MEMBER(TREE_RANGE_SLOTS, maple_range_64, slot) \
    MEMBER(TREE_GAP_SLOTS, maple_arange_64, slot) \
    MEMBER(AREA_START, vm_area_struct, vm_start) \
    MEMBER(AREA_END, vm_area_struct, vm_end) \
    MEMBER(AREA_FLAGS, vm_area_struct, vm_flags) \
    MEMBER(AREA_FILE, vm_area_struct, vm_file) \
    MEMBER(AREA_FIRST_PAGE, vm_area_struct, vm_pgoff) \
    MEMBER(INODE_CACHE, inode, i_mapping)

#define MEMBER_NUMBER(name, type, member) name,
enum kernel_member { KERNEL_MEMBERS(MEMBER_NUMBER) KERNEL_MEMBER_COUNT };

// Stored states have this many offsets, so a further member fits without a new format.
enum { LAYOUT_OFFSETS = 96 };
_Static_assert((int)KERNEL_MEMBER_COUNT <= (int)LAYOUT_OFFSETS, "the layout is full");

struct kernel_layout {
    // Where the kernel keeps the address of the running task. It is 0 if the layout is unknown.
    uint64_t task_slot;
    uint64_t stack_bytes; // The distance from the start of a task's kernel stack to its top.
    uint16_t offsets[LAYOUT_OFFSETS];
};

// Reads the layout from a kernel that has booted. Returns false if the kernel has no BTF, or lacks
// one of the members.
bool layout_find(struct machine *machine, struct kernel_layout *layout);

// Returns where the kernel keeps the top of the running task's stack, or 0. This needs no BTF.
uint64_t layout_find_stack_slot(struct machine *machine);
