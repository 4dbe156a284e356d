// A spool is a temporary file with no name, which holds compressed blocks of bytes so that they
// need not stay in memory. It is in $TMPDIR, or else in /var/tmp, since /tmp is often memory too.
//
// A block never changes, and a file goes when its last block is released. So a forked process can
// read all the blocks that it inherited, whatever its parent does with them.
#pragma once

#include "vmm/base/bytes.h"
#include "vmm/base/error.h"

struct spool;

struct spooled {
    struct spool *spool; // NULL if there is no block
    uint64_t offset;
    size_t stored_size, size;
};

// Stores a block. It goes into the file of `previous` if that is the file's last block, and into a
// new file otherwise. So each branch of a history has a file, which is freed with that branch.
// Once many files are open, further branches share one, so that descriptors do not run out.
bool spool_write(struct spooled *block, const struct spooled *previous, const struct buffer *bytes,
                 struct error *error);

// Replaces the content of `bytes`. A host that cannot give the block back ends the process.
void spool_read(const struct spooled *block, struct buffer *bytes);

void spool_release(struct spooled *block);
