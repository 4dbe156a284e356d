// Finds out what the physical pages of a Linux guest are used for.
#pragma once

#include "vmm/probes/processes.h"

enum page_use { USE_KERNEL, USE_FREE, USE_SLAB, USE_PAGE_CACHE, USE_PAGE_TABLE, USE_PROCESS };

struct page_owner {
    uint64_t page;
    enum page_use use;
    uint64_t task, address; // For USE_PROCESS, a thread of the process and where it has the page.
    bool has_written;       // That process has written to the page.
};

// Fills in each entry for its `page`. They must be sorted by that, with no page twice. A page that
// several processes share goes to one that has written to it, or else to the oldest. A page of a
// file goes to a process only if that has written to it.
void owners_find(struct kernel kernel, struct page_owner *owners, size_t count);
