// Cryptographic names for images and states. Each is computed from the content, never read from a
// file. Whatever is added to struct image, and can reach a guest, must be added to digests.c.
#pragma once

#include "vmm/base/digest.h"

struct image;
struct snapshot;

// Of the guest's files: the executable, its arguments and `with`; or Linux's disk and job.
struct digest image_files_digest(struct image *image);

// Of all that decides what the guest does next, apart from standard input and the journal.
struct digest snapshot_digest(const struct snapshot *snapshot);
