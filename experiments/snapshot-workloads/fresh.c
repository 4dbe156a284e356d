// fresh COUNT...: copies and hashes so many pages into memory that has never been used, once for
// each count, and prints the seconds that each took. The memory is in huge pages, as the store is.
#include "experiments/snapshot-cost/workload.h"
#include "vmm/base/bytes.h"
#include "vmm/base/nanoseconds.h"

int main(int argc, char **argv) {
    const struct workload workload = workload_create("65536", "1");
    uint64_t total = 1;
    for (int i = 1; i < argc; i++)
        total += strtoull(argv[i], NULL, 10);
    struct page *next = map_pages(total, MADV_HUGEPAGE);
    for (int i = 1; i < argc; i++) {
        const struct order order = {.count = strtoull(argv[i], NULL, 10), .stamp = i};
        workload_dirty(&workload, order);
        const uint64_t began_ns = stopwatch_ns();
        for (uint64_t done = 0; done < order.count; done++, next++) {
            *next = workload.memory[changed_page(&workload, order, done)];
            next->words[0] = hash_bytes(next, sizeof *next).low;
        }
        printf("%.9f\n", (double)(stopwatch_ns() - began_ns) / SECOND_NS);
    }
    return 0;
}
