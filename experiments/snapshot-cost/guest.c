// guest PAGES STRIDE: fills its memory, and then dirties pages as the script's `order` says.
#include "dejavm.h"
#include "experiments/snapshot-cost/workload.h"

volatile struct order order;

int main(int argc, char **argv) {
    dejavm_assert(argc == 3, "usage: guest PAGES STRIDE");
    struct workload workload = workload_create(argv[1], argv[2]);
    for (;;) {
        dejavm_mark("idle");
        workload_dirty(&workload, order);
    }
}
