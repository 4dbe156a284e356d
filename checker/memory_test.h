// Hashes and snapshots both rest on dirty tracking, so neither shows a write that it has missed.
// This reads memory as the guest would, and trusts none of that.
#pragma once

#include "vmm/machine/snapshot.h"

#define NO_PAGE UINT64_MAX

// The first page that the machine has otherwise than the snapshot, or NO_PAGE. It looks no further
// once `patience_ns` of the host's time have passed.
uint64_t first_unlike_page(struct machine *machine, const struct snapshot *snapshot,
                           uint64_t patience_ns);
