// Computes SHA-256 digests that identify an image or a state, for audits. A digest is always
// computed from the content, and never read from a file. Anything that is added to an image, and
// that can reach a guest, must be added to the digest too: in digests.c, or in the guest's own
// image.c.
#pragma once

#include "vmm/base/digest.h"

struct image;
struct snapshot;

// Digests the guest's files. For a program those are the executable, its arguments and the files
// that it was given. For Linux they are the disk and the job.
struct digest image_files_digest(struct image *image);

// Digests everything that decides what the guest does next, apart from standard input and the
// journal.
struct digest snapshot_digest(const struct snapshot *snapshot);
