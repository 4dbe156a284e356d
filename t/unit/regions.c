// The regions against an array with the flags of each page.
#include <stdlib.h>

#include "t/unit/unit.h"
#include "vmm/base/allocate.h"
#include "vmm/base/bytes.h"
#include "vmm/base/random.h"
#include "vmm/memory/regions.h"

// The model's first and last pages are never mapped.
enum { PAGES = 64, STEPS = 20000 };

static void assert_canonical(const struct regions *regions, const uint64_t *model) {
    size_t runs = 0;
    for (uint64_t page = 1; page < PAGES; page++) {
        runs += model[page] && model[page] != model[page - 1];
        assert_int_equal(regions_flags(regions, page * PAGE_BYTES), model[page]);
        assert_int_equal(regions_flags(regions, (page + 1) * PAGE_BYTES - 1), model[page]);
    }
    assert_int_equal(regions->count, runs);
}

static uint64_t model_span(const uint64_t *model, uint64_t address, uint64_t size,
                           unsigned rights) {
    uint64_t page = address / PAGE_BYTES;
    while (model[page] && !(rights & ~region_rights(model[page])))
        page++;
    return min64(max64(page * PAGE_BYTES, address) - address, size);
}

static uint64_t model_find_free(const uint64_t *model, uint64_t first, uint64_t pages) {
    for (uint64_t page = first, run = 0; page < PAGES; page++) {
        run = model[page] ? 0 : run + 1;
        if (run == pages)
            return (page + 1 - pages) * PAGE_BYTES;
    }
    return 0;
}

static void follow_the_model(void **unused) {
    (void)unused;
    static const uint64_t choices[] = {0, 0, REGION_MAPPED, REGION_MAPPED | RIGHT_WRITE,
                                       REGION_MAPPED | RIGHT_EXECUTE};
    struct regions *regions = allocate(sizeof *regions);
    uint64_t model[PAGES] = {0}, random = 1;
    for (size_t step = 0; step < STEPS; step++) {
        uint64_t first = 1 + random_below(&random, PAGES - 2), pages = 1 + random_below(&random, 9);
        uint64_t end = min64(first + pages, PAGES - 1),
                 flags = choices[random_below(&random, COUNT_OF(choices))];
        uint64_t address = random_below(&random, PAGES * PAGE_BYTES),
                 size = step % 8 ? random_below(&random, 8 * PAGE_BYTES) : UINT64_MAX;
        unsigned rights = random_below(&random, RIGHTS_ALL + 1);
        assert_int_equal(regions_span(regions, address, size, rights),
                         model_span(model, address, size, rights));
        assert_int_equal(
            regions_find_free(regions, first * PAGE_BYTES, PAGES * PAGE_BYTES, pages * PAGE_BYTES),
            model_find_free(model, first, pages));
        assert_int_equal(regions_are_free(regions, first * PAGE_BYTES, end * PAGE_BYTES),
                         model_find_free(model, first, end - first) == first * PAGE_BYTES);
        regions_set(regions, first * PAGE_BYTES, end * PAGE_BYTES, flags);
        while (first < end)
            model[first++] = flags;
        assert_canonical(regions, model);
    }
    free(regions);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(follow_the_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
