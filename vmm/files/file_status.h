// The formats of the answers in answers.h. lua/dejavm/files/answers.lua writes them.
//
// ASK_STATUS asks what is at a path. The answer is a struct file_status.
//
// ASK_LISTING asks what a directory holds. The answer has, for each entry in the order of the
// names, one byte with its type as in `struct dirent`, the name, and a NUL.
//
// ASK_PIECE asks for the bytes of a file from `number` times its `piece_bytes` on.
//
// ASK_RANK asks how a file relates to those that the machine has looked at before, which `number`
// stands for. The answer is a struct file_rank.
#pragma once

#include "vmm/files/answers.h"

struct file_status {
    uint64_t mode, size, links, user, group;
    uint64_t time_ns; // It is 0 if the file has a rank, which then gives its time.
    uint64_t piece_bytes;

    // The guest never sees these two. The source keeps them here to answer ASK_RANK.
    uint64_t host_time_ns, host_identity;

    // For a link, this is its target. For a file it is empty, or names another file whose time this
    // one holds, in seconds, in the four bytes at HELD_TIME_OFFSET.
    char target[];
};

enum { HELD_TIME_OFFSET = 8 };

// The host's times and inode numbers would make a run depend on when and where the files were
// copied. So a file gets a time that only keeps its order among those that the machine has seen.
struct file_rank {
    uint64_t seen; // Stands for the files that the machine has seen from now on.
    uint64_t time_ns;
    char first_path[]; // The name under which the machine first saw this file, if it has several.
};

#define MAX_FILE_SIZE (UINT64_C(1) << 50)
#define MAX_PIECE_BYTES (UINT64_C(4) << 30)

// Returns NULL, or what is wrong with the form of an answer. Its bytes need not end with a NUL.
const char *answer_check(const struct answer *answer);
