// Tests that a snapshot really holds the machine's memory. Hashes and snapshots both rely on
// dirty-page tracking, so neither can show a write that the tracking has missed. This compares the
// pages themselves.
#pragma once

#include "vmm/machine/snapshot.h"

#define NO_PAGE UINT64_MAX

// Returns the first page in which the machine's memory differs from the snapshot's, or NO_PAGE. It
// gives up the search after `patience_ns` of the host's time.
uint64_t first_unlike_page(struct machine *machine, const struct snapshot *snapshot,
                           uint64_t patience_ns);
