// What the guest and the native baselines do to their memory, so that all change the same pages.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE_WORDS = 512 };

struct page {
    uint64_t words[PAGE_WORDS];
};

struct workload {
    struct page *memory;
    uint64_t pages;  // a power of two
    uint64_t stride; // every stride-th page is written at the start; the rest are zeros
};

struct order {
    uint64_t count, scattered, stamp;
};

static inline struct page *map_pages(uint64_t count, int advice) {
    struct page *pages = mmap(NULL, count * sizeof *pages, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) {
        perror("mmap");
        exit(1);
    }
    madvise(pages, count * sizeof *pages, advice);
    return pages;
}

// No two written pages are equal, so deduplication saves nothing here.
static inline struct workload workload_create(const char *pages, const char *stride) {
    struct workload workload = {NULL, strtoull(pages, NULL, 10), strtoull(stride, NULL, 10)};
    workload.memory = map_pages(workload.pages, MADV_NOHUGEPAGE);
    for (uint64_t page = 0; page < workload.pages; page += workload.stride)
        for (uint64_t word = 0; word < PAGE_WORDS; word++)
            workload.memory[page].words[word] = (page * PAGE_WORDS + word + 1) * 0x9e3779b97f4a7c15;
    return workload;
}

// An odd step visits each page once, and one near the golden ratio keeps the visits far apart.
static inline uint64_t changed_page(const struct workload *workload, struct order order,
                                    uint64_t index) {
    uint64_t step = order.scattered ? (workload->pages * 0x9e3779b9 >> 32) | 1 : 1;
    return index * step & (workload->pages - 1);
}

// Each page gets content that no other page has, and that it has under no other stamp.
static inline void workload_dirty(const struct workload *workload, struct order order) {
    for (uint64_t i = 0; i < order.count; i++) {
        uint64_t page = changed_page(workload, order, i);
        workload->memory[page].words[0] = order.stamp << 32 | page;
    }
}
