// Items are numbered from 1 as they are written, children first; 0 stands for zeros. Each is a byte
// with its level, and then a page, or the numbers of its children. The roots' numbers end the list.
#include "vmm/storage/tree_file.h"

#include "vmm/base/allocate.h"
#include "vmm/memory/index.h"

#include <inttypes.h>
#include <stdlib.h>

enum { END_OF_ITEMS = 0xff };

// Ten items can stand for 2^36 pages, which no diff would ever get through.
#define MAX_FILLED_PAGES ((UINT64_C(64) << 30) / PAGE_BYTES)
#define MAX_FILLED_TEXT "64 GiB of filled pages in one memory or disk"

// How many pages that are not zeros each item stands for.
struct weights {
    uint32_t *items;
    size_t count, capacity;
};

// Adds the next item, whose children are there already. False if it is too heavy.
static bool weigh(struct weights *weights, unsigned level, const uint32_t children[FANOUT]) {
    uint64_t pages = level == 0;
    for (unsigned i = 0; level && i < FANOUT; i++)
        pages += children[i] ? weights->items[children[i] - 1] : 0;
    APPEND(*weights, min64(pages, MAX_FILLED_PAGES));
    return pages <= MAX_FILLED_PAGES;
}

struct writing {
    struct archive_writer *writer;
    const struct store *store;
    struct index numbers[2]; // of pages and of nodes, with the scrambled id as the tag
    struct weights weights;
};

static uint32_t write_item(struct writing *writing, uint8_t level, store_id id) {
    struct index *numbers = &writing->numbers[level > 0];
    uint32_t tag = id * 0x9e3779b1, known = index_next(numbers, tag, &(size_t){0}),
             children[FANOUT];
    if (!id || known)
        return known;
    for (unsigned i = 0; level && i < FANOUT; i++)
        children[i] = write_item(writing, level - 1, store_children(writing->store, id)[i]);
    archive_put(writing->writer, &level, sizeof level);
    if (level)
        archive_put(writing->writer, children, sizeof children);
    else
        archive_put(writing->writer, store_page(writing->store, id), PAGE_BYTES);
    archive_limit(writing->writer, weigh(&writing->weights, level, children), MAX_FILLED_TEXT);
    index_insert(numbers, tag, writing->weights.count);
    return writing->weights.count;
}

void trees_write(struct archive_writer *writer, const struct store *store, const store_id *roots,
                 size_t count) {
    struct writing writing = {.writer = writer, .store = store};
    for (size_t i = 0; i < count; i++)
        write_item(&writing, TREE_LEVELS, roots[i]);
    archive_put(writer, &(uint8_t){END_OF_ITEMS}, 1);
    for (size_t i = 0; i < count; i++)
        archive_put_number(writer, write_item(&writing, TREE_LEVELS, roots[i]));
    index_free(&writing.numbers[0]);
    index_free(&writing.numbers[1]);
    free(writing.weights.items);
}

struct reading {
    struct archive_reader *reader;
    struct store *store;
    struct item {
        store_id id;
        uint8_t level;
    } * items;
    size_t count, capacity;
    struct weights weights;
};

static bool expect_item(struct reading *reading, uint64_t number, unsigned level) {
    return archive_expect(
        reading->reader,
        !number || (number <= reading->count && reading->items[number - 1].level == level),
        "a tree names item %" PRIu64 ", which is no earlier item of level %u", number, level);
}

static store_id retain_item(struct reading *reading, uint64_t number, unsigned level) {
    return number ? store_retain(reading->store, level, reading->items[number - 1].id) : 0;
}

static store_id read_page(struct reading *reading) {
    uint8_t page[PAGE_BYTES];
    archive_get(reading->reader, page, sizeof page);
    weigh(&reading->weights, 0, NULL);
    return store_add_page(reading->store, page, 0);
}

static store_id read_node(struct reading *reading, unsigned level) {
    store_id children[FANOUT];
    archive_get(reading->reader, children, sizeof children);
    for (unsigned i = 0; i < FANOUT; i++)
        if (children[i] && !expect_item(reading, children[i], level - 1))
            children[i] = 0;
    archive_expect(reading->reader, weigh(&reading->weights, level, children),
                   "it has more than " MAX_FILLED_TEXT);
    for (unsigned i = 0; i < FANOUT; i++)
        children[i] = retain_item(reading, children[i], level - 1);
    return store_add_node(reading->store, level, children);
}

void trees_read(struct archive_reader *reader, struct store *store, store_id *roots, size_t count) {
    struct reading reading = {.reader = reader, .store = store};
    for (uint8_t level;;) {
        archive_get(reader, &level, sizeof level);
        if (level == END_OF_ITEMS ||
            !archive_expect(reader, level <= TREE_LEVELS, "a tree has an item of level %u", level))
            break;
        struct item item = {level ? read_node(&reading, level) : read_page(&reading), level};
        APPEND(reading, item);
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t number = archive_get_number(reader);
        roots[i] = expect_item(&reading, number, TREE_LEVELS)
                       ? retain_item(&reading, number, TREE_LEVELS)
                       : 0;
    }
    for (size_t i = 0; i < reading.count; i++)
        store_release(store, reading.items[i].level, reading.items[i].id);
    free(reading.items);
    free(reading.weights.items);
}
